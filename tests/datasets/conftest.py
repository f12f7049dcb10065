import pytest


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """A function that puts text or bytes into a file, and returns its path."""
    path = tmp_path_factory.mktemp("files") / "sample.txt"

    def save(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
