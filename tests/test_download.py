"""The downloading loader, against a server on this machine."""

import gzip
import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from fairorth.datasets import _compas, fetch_compas

TABLE = b"""name,sex,age,race,juv_fel_count,juv_misd_count,juv_other_count,priors_count,\
c_charge_degree,days_b_screening_arrest,is_recid,two_year_recid
first,Male,30,A,0,0,0,2,F,-1,1,1
second,Female,41,B,0,1,0,0,M,31,0,0
third,Female,25,B,0,0,0,1,M,0,0,0
"""


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.send_header("Content-Length", self.server.length or len(self.server.body))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path_factory):
    reference = tmp_path_factory.mktemp("publisher") / "table.csv"
    reference.write_bytes(TABLE)
    with HTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.requests, server.status, server.body, server.length = 0, 200, TABLE, None
        url = f"http://127.0.0.1:{server.server_port}/table.csv"
        source = replace(_compas.SOURCE, url=url, digest=hashlib.sha256(TABLE).hexdigest())
        monkeypatch.setattr(_compas, "SOURCE", source)
        monkeypatch.setattr(_compas, "CONTENT_SHA256", _compas.content_digest(reference))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_a_download_is_cached_filtered_and_anonymous(server, tmp_path, monkeypatch):
    X, y = fetch_compas(data_home=tmp_path, return_X_y=True)
    assert (X["age"].tolist(), y.tolist()) == ([30, 25], [1, 0])
    assert not {"name", "is_recid"} & set(X)
    monkeypatch.setenv("FAIRORTH_DATA", str(tmp_path))
    assert fetch_compas().data.equals(X)
    assert (server.requests, files_in(tmp_path)) == (1, [tmp_path / _compas.SOURCE.path])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"body": TABLE[:-3]}, "sha256 digest"),
        ({"length": 9999}, "IncompleteRead"),
        ({"status": 503}, "503"),
    ],
)
def test_a_failed_download_leaves_nothing_and_says_where_to_put_the_file(
    server, tmp_path, fault, message
):
    vars(server).update(fault)
    with pytest.raises(OSError, match=f"{message}.*save it as .*two-years.csv"):
        fetch_compas(data_home=tmp_path)
    assert files_in(tmp_path) == []


def test_an_interrupted_write_leaves_nothing(server, tmp_path, monkeypatch):
    def interrupted(path, content):
        path.write_text("name,s")
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "write_bytes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fetch_compas(data_home=tmp_path)
    assert files_in(tmp_path) == []


def test_a_copy_placed_by_hand_is_checked(server, tmp_path):
    path = tmp_path / f"{_compas.SOURCE.path}.gz"
    path.parent.mkdir()
    path.write_bytes(gzip.compress(TABLE.replace(b"first", b"")))
    assert len(fetch_compas(data_home=tmp_path).data) == 2
    for damaged in (gzip.compress(TABLE.replace(b"30", b"31")), gzip.compress(TABLE)[:50], b""):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            fetch_compas(data_home=tmp_path)
    assert server.requests == 0


def test_the_real_table_if_it_is_at_hand():
    try:
        X, y = fetch_compas(download_if_missing=False, return_X_y=True)
    except FileNotFoundError:
        pytest.skip("COMPAS is not in the data folder")
    assert (X.shape, y.sum()) == ((6172, 8), 2809)
