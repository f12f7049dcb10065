"""No package reads the private attributes of another's objects."""

import ast
from collections import defaultdict
from pathlib import Path

from sksoftmargin._estimators.base import BaseStructuredEstimator

ROOT = Path(__file__).parents[1] / "sksoftmargin"
OF_NAMED_TUPLES = {"_asdict", "_fields", "_make", "_replace"}


def private_names(tree):
    """Return the private names that a module defines, and those that it reads of other objects."""
    defined, read = set(), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            defined.add(node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            defined.add(node.id)
        elif isinstance(node, ast.Attribute):
            if ast.unparse(node.value) not in ("self", "cls", "super()"):
                read.add(node.attr)
            elif isinstance(node.ctx, ast.Store):
                defined.add(node.attr)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr"):
            owner, name = node.args[:2]
            if ast.unparse(owner) != "self" and isinstance(name, ast.Constant):
                read.add(name.value)
    return defined, {name for name in read if name[0] == "_" and not name.endswith("__")}


def test_private_attributes_stay_in_their_package():
    defined, read = defaultdict(set), defaultdict(set)
    for path in ROOT.rglob("*.py"):
        own, of_others = private_names(ast.parse(path.read_text(encoding="utf-8")))
        defined[path.relative_to(ROOT).parts[0]] |= own
        read[path.relative_to(ROOT).parts[0]] |= of_others
    ours = set().union(*defined.values())
    foreign = {
        package: names
        for package in read
        if (names := (read[package] & ours) - defined[package] - OF_NAMED_TUPLES)
    }
    assert read["_meta"] and not foreign


def test_training_and_the_tools_use_only_the_documented_hooks_of_an_estimator():
    paths = (ROOT / "_estimators").glob("*.py")
    trees = [ast.parse(path.read_text(encoding="utf-8")) for path in paths]
    read = set().union(*(private_names(tree)[1] for tree in trees)) - OF_NAMED_TUPLES
    contract = BaseStructuredEstimator.__doc__
    assert read and not {name for name in read if f"``{name}``" not in contract}
