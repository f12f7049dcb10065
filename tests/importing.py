"""Import a package before pytest collects the doctests of one of its modules.

With ``--import-mode=importlib``, pytest would run that module a second time after the package's
``__init__`` has imported it. Its classes would then exist twice, and ``isinstance`` would fail.
"""

import importlib

import pytest


def pytest_collectstart(collector):
    root, path = collector.config.rootpath, collector.path
    if isinstance(collector, pytest.Module) and path.is_relative_to(root / "sksoftmargin"):
        importlib.import_module(".".join(path.parent.relative_to(root).parts))
