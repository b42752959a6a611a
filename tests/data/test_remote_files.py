"""Files on a web server, here on loopback: they are read, or the true cause is named."""

import http.server
import threading

import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_array_equal

from rkmflow import InputError, read_dataset

X, Y = np.random.default_rng(9).normal(size=(30, 3)).round(4), np.arange(30) % 2


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Serves /plain/FILE, /unsized/FILE with no Content-Length, and /STATUS/FILE with that status."""
    folder = tmp_path_factory.mktemp("served")
    table = pd.DataFrame(X).add_prefix("f").assign(label=Y)
    table.to_csv(folder / "set.csv", index=False)
    table.to_parquet(folder / "set.parquet")
    np.savez(folder / "set.npz", X=X, y=Y)
    zarr.save_array(folder / "x.zarr", X)
    zarr.save_group(folder / "set.zarr", X=X, y=Y)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            _, mode, name = self.path.split("/", 2)
            if mode.isdigit() or not (folder / name).is_file():
                return self.send_error(int(mode) if mode.isdigit() else 404)
            content = (folder / name).read_bytes()
            self.send_response(200)
            if mode != "unsized":
                self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return self.wfile.write(content if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *args):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


@pytest.mark.parametrize("name", ["set.csv", "set.parquet", "set.npz"])
@pytest.mark.parametrize("address", ["{}/unsized/{}", "simplecache::{}/plain/{}"])
def test_files_that_come_whole_are_read(server, address, name):
    data = read_dataset(address.format(server, name))
    assert_array_equal(data.views[0], X)
    assert_array_equal(data.labels, Y)


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("{}/401/set.csv", "answered 401.*login"),
        ("{}/403/set.npz", "answered 403.*denied"),
        ("{}/500/set.csv", "answered 500.*server's"),
        ("simplecache::{}/500/set.csv", "answered 500"),
        ("{}/500/x.zarr", "answered 500"),
        ("{}/plain/other.csv", "answered 404.*spelling"),
        ("{}/plain/other.zarr", "no Zarr"),
        ("simplecache::{}/plain/x.zarr", "Remove simplecache::"),
        ("{}/plain/set.zarr", "cannot be listed.*consolidate_metadata"),
    ],
)
def test_failures_name_their_cause(server, address, message):
    with pytest.raises(InputError, match=message):
        read_dataset(address.format(server))


def test_a_zarr_array_is_read_in_place(server):
    assert_array_equal(read_dataset(f"{server}/plain/x.zarr").views[0], X)
