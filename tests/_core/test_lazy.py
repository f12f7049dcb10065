import ast
import importlib
import subprocess
import sys
from pathlib import Path


def test_type_checkers_and_users_see_the_same_names():
    package = importlib.import_module("sksoftmargin")
    tree = ast.parse(Path(package.__file__).read_text(encoding="utf-8"))
    (block,) = (node for node in tree.body if isinstance(node, ast.If))
    declared = {alias.name: line.module for line in block.body for alias in line.names}
    assert sorted(declared) == sorted(package.__all__)
    assert set(declared) <= set(dir(package))
    for export, module in declared.items():
        assert getattr(package, export) is getattr(importlib.import_module(module), export)
    assert not hasattr(package, "no_such_name")


def test_importing_every_name_needs_no_extra():
    code = """
import sys

class Missing:
    def find_spec(self, name, *_):
        if name in ("dask", "distributed", "torch", "transformers", "matplotlib", "eli5"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Missing())
from sksoftmargin import *
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, check=False)
    assert result.returncode == 0, result.stderr
