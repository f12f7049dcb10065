import pytest

from sksoftmargin import export, runtime


@pytest.fixture(scope="session")
def shipped(tmp_path_factory):
    """Save a model in full precision, and load it."""
    path = tmp_path_factory.mktemp("shipped") / "model"

    def ship(model, dtype="float64", **options):
        export.save(model, path, dtype=dtype)
        return runtime.load(path, **options)

    return ship
