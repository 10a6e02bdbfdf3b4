"""The downloading loaders, against a server on this machine."""

import gzip
import hashlib
import io
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pandas as pd
import pytest

from fairorth.datasets import _tables, fetch_acs, fetch_compas
from fairorth.datasets._download import table_digest

TABLE = b"""name,sex,age,race,juv_fel_count,juv_misd_count,juv_other_count,priors_count,\
c_charge_degree,days_b_screening_arrest,is_recid,two_year_recid
first,Male,30,A,0,0,0,2,F,-1,1,1
second,Female,41,B,0,1,0,0,M,31,0,0
third,Female,25,B,0,0,0,1,M,0,0,0
"""
SURVEY = b"""PUMA,AGEP,SEX,MSP,HISP,RAC1P,NOC,NPF,HOUSING_TYPE,OWN_RENT,DENSITY,INDP_CAT,EDU,\
PINCP,PINCP_DECILE,DREM,DPHY,PWGTP
00-00001,40,1,1,0,1,2,4,1,1,10.5,3,9,52000.0,7,2,2,30
00-00001,9,2,N,0,1,2,4,1,1,10.5,N,2,N,N,2,2,40
00-00002,71,2,3,0,2,N,N,2,0,99.5,N,5,8000.0,1,1,2,50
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


def digest_of(content, columns):
    return table_digest(pd.read_csv(io.BytesIO(content), na_values="N")[columns])


@pytest.fixture
def server(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.requests, server.status, server.body, server.length = 0, 200, TABLE, None
        url = f"http://127.0.0.1:{server.server_port}/table.csv"
        source = replace(_tables.COMPAS_SOURCE, url=url, digest=hashlib.sha256(TABLE).hexdigest())
        monkeypatch.setattr(_tables, "COMPAS_SOURCE", source)
        monkeypatch.setattr(_tables, "COMPAS_SHA256", digest_of(TABLE, _tables._COMPAS_COLUMNS))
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
    assert (server.requests, files_in(tmp_path)) == (1, [tmp_path / _tables.COMPAS_SOURCE.path])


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
    path = tmp_path / f"{_tables.COMPAS_SOURCE.path}.gz"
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


def test_the_survey_is_taken_from_its_archive_and_checked(server, tmp_path, monkeypatch):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as zipped:
        zipped.writestr("excerpts/national/national2019.csv", SURVEY)
    server.body = archive.getvalue()
    monkeypatch.setattr(_tables, "ACS_ARCHIVE", _tables.COMPAS_SOURCE.url)
    with pytest.raises(OSError, match=r"has no national2018.csv.*save it as .*_2018.csv"):
        fetch_acs(2018, data_home=tmp_path)
    with pytest.raises(ValueError, match=r"is not the table national2019\.csv in"):
        fetch_acs(2019, data_home=tmp_path)
    monkeypatch.setitem(_tables.ACS_SHA256, 2019, digest_of(SURVEY, _tables._ACS_COLUMNS))
    found = fetch_acs(2019, data_home=tmp_path)
    assert (found.target.tolist(), found.sample_weight.tolist()) == ([52000, 8000], [30, 50])
    assert not {"PINCP", "PINCP_DECILE", "PWGTP"} & set(found.data)
    assert found.data["INDP_CAT"].cat.codes.tolist() == [0, -1]
    with pytest.raises(ValueError, match="2018 or 2019, got '2019'"):
        fetch_acs("2019", data_home=tmp_path)
