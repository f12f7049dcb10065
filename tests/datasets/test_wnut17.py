import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from sksoftmargin.datasets import _wnut17, fetch_wnut17

CONTENT = b"#Oslo\tB-location\n\t\nhi\tO\n"
EXPECTED = [["#Oslo"], ["hi"]], [["B-location"], ["O"]]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested.append(self.path)
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(max(len(CONTENT), len(self.server.body))))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """A server on loopback that stands in for the real one, in every test."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requested, server.status, server.body = [], 200, CONTENT
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(_wnut17, "_BASE_URL", f"http://127.0.0.1:{server.server_port}/")
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def home(monkeypatch, tmp_path):
    """An empty cache, with the sum of CONTENT pinned for the training set."""
    pinned = _wnut17._FILES["train"]._replace(sha256=hashlib.sha256(CONTENT).hexdigest())
    monkeypatch.setitem(_wnut17._FILES, "train", pinned)
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path))
    return tmp_path


def test_downloads_once_and_again_if_damaged(server, home):
    assert fetch_wnut17() == fetch_wnut17(download_if_missing=False) == fetch_wnut17() == EXPECTED
    assert server.requested == ["/wnut17train.conll"]
    (cached,) = (home / "wnut17").iterdir()
    cached.write_bytes(CONTENT[:-5])
    with pytest.raises(OSError, match="missing or damaged"):
        fetch_wnut17(download_if_missing=False)
    with pytest.warns(UserWarning, match="re-downloading"):
        assert fetch_wnut17() == EXPECTED
    assert len(server.requested) == 2


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [(200, CONTENT.upper(), "SHA256"), (200, CONTENT[:5], "incomplete"), (404, CONTENT, "404")],
)
def test_a_bad_download_is_not_kept(server, home, status, body, message):
    server.status, server.body = status, body
    with pytest.raises(OSError, match=message):
        fetch_wnut17()
    assert not list((home / "wnut17").iterdir())


def test_offline_message(monkeypatch, home):
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        monkeypatch.setattr(_wnut17, "_BASE_URL", f"http://127.0.0.1:{own.getsockname()[1]}/")
        with pytest.raises(OSError, match=r"Could not download.*offline, save http.* as .*wnut17"):
            fetch_wnut17()


@pytest.mark.parametrize(("subset", "size"), [("train", 3394), ("dev", 1009), ("test", 1287)])
def test_pinned_sums_are_those_of_the_real_files(server, data_dir, tmp_path, subset, size):
    server.body = (data_dir / "wnut17" / _wnut17._FILES[subset].name).read_bytes()
    X, y = fetch_wnut17(subset, data_home=tmp_path)
    assert len(X) == len(y) == size


def test_unknown_subset():
    with pytest.raises(ValueError, match="subset must be"):
        fetch_wnut17("validation")
