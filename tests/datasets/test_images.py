"""The image loaders, on small archives in the publishers' formats."""

import io
import tarfile
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image

from fairorth import datasets

PIXELS = np.random.default_rng(0).integers(256, size=(10, 32, 32, 3), dtype=np.uint8)


def write_tar(path, files):
    path.parent.mkdir(exist_ok=True, parents=True)
    with tarfile.open(path, "w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return path


def records(*labels):
    planes = (b"".join(image[..., c].tobytes() for c in range(3)) for image in PIXELS)
    return b"".join(bytes(row) + pixels for *row, pixels in zip(*labels, planes, strict=True))


def cifar10(home, **changes):
    files = {f"data_batch_{n}.bin": records(range(10)) for n in range(1, 6)}
    files |= {
        "test_batch.bin": records(range(10)),
        "batches.meta.txt": b"a\nb\nc\nd\ne\nf\ng\nh\ni\nj\n\n",
    }
    files = {f"cifar-10-batches-bin/{k}": v for k, v in (files | changes).items() if v}
    return write_tar(home / "cifar10/cifar-10-binary.tar.gz", files | {"../../escaped": b"x"})


def encoded(pixels, form):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), form)
    return buffer.getvalue()


def test_cifar10_is_read_without_unpacking_anything(tmp_path):
    path = cifar10(tmp_path / "home")
    test, train = (
        datasets.fetch_cifar10(part, data_home=tmp_path / "home", download_if_missing=False)
        for part in ("test", "train")
    )
    assert_array_equal(test.data, PIXELS)
    assert test.target.tolist() == [0, 0, 1, 1, 1, 1, 1, 1, 0, 0]
    assert (len(train.data), train.sensitive_features[13], train.sensitive_names[3]) == (50, 3, "d")
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [path]


def test_cifar100_has_coarse_then_fine_labels(tmp_path):
    files = {"test.bin": records([0, 1] * 5, range(10)), "coarse_label_names.txt": b"x\ny\n"}
    files["fine_label_names.txt"] = b"\n".join([b"fine"] * 10)
    write_tar(tmp_path / "cifar100/cifar-100-binary.tar.gz", files)
    found = datasets.fetch_cifar100("test", data_home=tmp_path, download_if_missing=False)
    assert_array_equal(found.data, PIXELS)
    assert (found.target.tolist(), found.sensitive_features.tolist()) == ([0, 1] * 5, [*range(10)])


@pytest.mark.parametrize(
    ("changes", "kept", "message"),
    [
        ({}, slice(9000), "truncated"),
        ({}, slice(-4), "truncated"),
        ({}, slice(5, None), "not an archive"),
        ({"data_batch_3.bin": None}, slice(None), "lacks 'data_batch_3.bin'"),
        ({"data_batch_2.bin": b"\0" * 4000}, slice(None), "does not hold whole images"),
        ({"data_batch_2.bin": records([77] * 10)}, slice(None), "labels that have no name"),
    ],
)
def test_a_bad_cifar_archive_is_explained(tmp_path, changes, kept, message):
    path = cifar10(tmp_path, **changes)
    path.write_bytes(path.read_bytes()[kept])
    with pytest.raises(ValueError, match=f"{message}.*Replace it"):
        datasets.fetch_cifar10(data_home=tmp_path, download_if_missing=False)


def test_yaleb_has_five_lighting_classes(tmp_path):
    lights = {"+060E+40": 0, "+110E-20": 1, "-070E+45": 2, "-060E-20": 3, "-050E+00": 4}
    skipped = ["A+000E+90.pgm", "_Ambient.pgm", "A+050E-40.pgm.bad", ".info"]
    with zipfile.ZipFile(path := tmp_path / "CroppedYale.zip", "w") as archive:
        for ending in [f"A{angles}.pgm" for angles in lights] + skipped:
            archive.writestr(f"Y/yaleB11/yaleB11_P00{ending}", encoded(PIXELS[0, ..., 0], "PPM"))
        archive.extractall(tmp_path / "folder")
    for source in (path, tmp_path / "folder"):
        found = datasets.load_yaleb(source)
        assert (
            dict(zip((n[12:-4] for n in found.filenames), found.sensitive_features, strict=True))
            == lights
        )
        assert found.target.tolist() == [11] * 5
        assert_array_equal(found.data[0], PIXELS[0, ..., 0])
    with pytest.raises(ValueError, match="none of the files of UTKFace"):
        datasets.load_utkface(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="truncated"):
        datasets.load_yaleb(path)


def test_utkface_drops_copies_and_incomplete_names(tmp_path):
    names = {
        "30_1_2_01": 0,
        "30_1_2_02": 0,
        "5_0_0_03": 1,
        "6_0_0_04": 1,
        "61_1_05": 2,
        "70_0_4_6": 3,
    }
    files = {f"UTKFace/{n}.jpg.chip.jpg": encoded(PIXELS[i], "JPEG") for n, i in names.items()}
    path = write_tar(tmp_path / "UTKFace.tar.gz", files)
    found = datasets.load_utkface(path, size=8)
    assert found.attributes.to_numpy().tolist() == [[30, "female", "Asian"], [70, "male", "other"]]
    assert (found.data.shape, found.data.dtype) == ((2, 8, 8, 3), np.uint8)
    assert len(datasets.load_utkface(path, drop_duplicates=False).data) == 5
    mistyped = ["24_0_1_07 .jpg.chip.jpg", "55_0_0_08jpg.chip.jpg", "._55_0_0_08.jpg.chip.jpg"]
    write_tar(path, dict.fromkeys(mistyped, encoded(PIXELS[0], "JPEG")))
    assert list(datasets.load_utkface(path, drop_duplicates=False).attributes.index) == mistyped[:2]
    write_tar(path, {name: content[:-300] for name, content in files.items()})
    with pytest.raises(ValueError, match="not a whole image"):
        datasets.load_utkface(path)


@pytest.mark.parametrize(
    "text", ["3\nA B\n1.jpg 1 -1\n2.jpg 1 1\n", "1\nA B\n1.jpg 1", "a,b\n", ""]
)
def test_a_cut_or_wrong_celeba_list_is_explained(tmp_path, text):
    (path := tmp_path / "list.txt").write_text(text)
    with pytest.raises(ValueError, match="Replace it with CelebA"):
        datasets.load_celeba_attributes(path)


@given(st.lists(st.integers(0, 9), min_size=4, max_size=4).filter(any), st.integers(1, 50))
def test_a_sample_has_the_proportions_asked_for(proportions, n):
    first, second = np.arange(200) % 2, np.arange(200) >= 100
    rows = datasets.sample_to_proportions(first, second, proportions=proportions, n_samples=n)
    cells = [((first[rows] == i) & (second[rows] == j)).sum() for j in (0, 1) for i in (0, 1)]
    assert len(set(rows)) == len(rows) == n
    assert np.abs(cells - n * np.array(proportions) / sum(proportions)).max() < 1


@pytest.mark.parametrize(
    ("first", "message"),
    [([0, 0, 0, 1], "Cell C10 needs 1 rows, but only 0"), ([1, 2, 1, 2], "0/1, but has 2")],
)
def test_an_impossible_sample_is_explained(first, message):
    with pytest.raises(ValueError, match=message):
        datasets.sample_to_proportions(first, [0, 0, 1, 1], proportions=[1] * 4, n_samples=4)
