import inspect

import pytest
from sklearn.base import BaseEstimator

import sksoftmargin
from sksoftmargin._core.saving import FORMAT_VERSION, Versioned
from tests.released.cases import CASES

EXPORTED = [getattr(sksoftmargin, name) for name in sksoftmargin.__all__]
EXPORTED += [getattr(m, name) for m in filter(inspect.ismodule, EXPORTED) for name in m.__all__]
CLASSES = list(filter(inspect.isclass, EXPORTED))


@pytest.mark.parametrize("cls", CLASSES)
def test_a_public_class_has_a_public_module_and_shows_its_source(cls):
    assert "._" not in cls.__module__
    source = inspect.getsource(cls)
    assert f"class {cls.__name__}" in source
    assert cls.__doc__.strip().splitlines()[0] in source


@pytest.mark.parametrize("cls", [cls for cls in CLASSES if issubclass(cls, BaseEstimator)])
def test_every_estimator_class_is_versioned(cls):
    assert issubclass(cls, Versioned)


@pytest.mark.parametrize("name", ["multi-label", "columns", "tokenwise", "search", "calibrated"])
def test_later_formats_are_refused_and_later_parameters_take_their_defaults(name):
    model = CASES[name][0]
    model = model[0] if hasattr(model, "steps") else model
    state, loaded = model.__getstate__(), object.__new__(type(model))
    assert state["_format_version"] == FORMAT_VERSION
    with pytest.raises(ValueError, match="saved in format 99"):
        loaded.__setstate__(state | {"_format_version": 99})
    for key, parameter in inspect.signature(type(model)).parameters.items():
        if parameter.default is not parameter.empty:
            loaded = object.__new__(type(model))
            loaded.__setstate__({other: state[other] for other in state if other != key})
            assert getattr(loaded, key) is parameter.default
