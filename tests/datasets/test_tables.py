import hashlib
import lzma
from importlib.resources import files

import pytest

from fairorth.datasets import load_adult, load_german

PUBLISHED = {
    "adult.data": "5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d",
    "adult.test": "a2a9044bc167a35b2361efbabec64e89d69ce82d9790d2980119aac5fd7e9c05",
    "german.data": "b21f3d81db8071257d5ff1deaeba1fd4303b62712e6fcc9715c7a86202cb5871",
}


@pytest.mark.parametrize(("name", "digest"), PUBLISHED.items())
def test_the_files_are_the_publishers(name, digest):
    packed = (files("fairorth.datasets") / "data" / f"{name}.xz").read_bytes()
    assert hashlib.sha256(lzma.decompress(packed)).hexdigest() == digest


def test_adult():
    X, y = load_adult(return_X_y=True)
    assert X.shape == (45_222, 14)
    assert (y.mean(), (X["sex"] == "Male").mean()) == pytest.approx((0.248, 0.675), abs=0.001)
    assert len(load_adult("train", dropna=False).data) == 32_561


def test_german():
    assert load_german().data["sex"].value_counts().to_dict() == {"male": 690, "female": 310}
