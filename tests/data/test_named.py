"""Named datasets. Downloads are tested against a loopback server or a stand-in, never the real address."""

import functools
import hashlib
import http.server
import io
import re
import tarfile
import threading
import zipfile
from urllib.error import URLError

import numpy as np
import pandas as pd
import pytest
from sklearn.utils import Bunch

from rkmflow.data.dataset import MissingDataset
from rkmflow.data.named import awa_second, awa_sources, rkmflow_datasets
from rkmflow.data.named.awa import awa as load_awa
from rkmflow.data.named.collections import openml, uci
from rkmflow.data.readers import read_dataset
from rkmflow.errors import InputError

awa = functools.partial(load_awa, url=None)
CLASSES = ["giant+panda", "rat", "seal"]
Y = np.repeat([0, 1, 2], 6)
VIEWS = {"surf": np.arange(72.0).reshape(18, 4), "phog": np.arange(36.0).reshape(18, 2) / 8}


def image_files(view):
    for i, row in enumerate(VIEWS[view]):
        name = CLASSES[Y[i]]
        path = f"Animals_with_Attributes/Features/{view}-hist/{name}/{name}_{i:04}.txt"
        yield path, (" ".join(map(str, row)) + " \n").encode()


def write_archives(folder, extra=()):
    folder.mkdir(parents=True)
    for seed, view in enumerate(VIEWS):
        files = [*image_files(view), *extra]
        with tarfile.open(folder / f"AwA-features-{view}.tar.bz2", "w:bz2") as archive:
            for i in np.random.default_rng(seed).permutation(len(files)):
                member = tarfile.TarInfo(files[i][0])
                member.size = len(files[i][1])
                archive.addfile(member, io.BytesIO(files[i][1]))


def check(data):
    for view, expected in zip(data.views, VIEWS.values(), strict=True):
        np.testing.assert_array_equal(view, expected)
    assert data.labels.tolist() == [CLASSES[code] for code in Y]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "data" / "awa"


@pytest.fixture
def server(tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}/"
        running.shutdown()


def test_bundled_sets(command_line_advice):
    loaders = rkmflow_datasets()
    assert set(loaders) == {"breast_cancer", "digits", "awa", "file", "uci", "openml"}
    assert "benign: 357, malignant: 212" in loaders["breast_cancer"]().describe()
    assert loaders["digits"]().widths == [64]
    for name in ("file", "uci", "openml"):
        with pytest.raises(InputError, match=f"data={name} needs"):
            loaders[name]()


def test_awa_from_npz_files(folder):
    folder.mkdir(parents=True)
    for view, values in VIEWS.items():
        np.savez(folder / view, X=values, y=Y, classes=CLASSES)
    check(awa())
    pair = awa(classes=["Seal", "giant panda"], per_class=4, seed=1)
    assert pair.labels.tolist() == ["seal"] * 4 + ["giant+panda"] * 4
    np.testing.assert_array_equal(pair.views[0][:, 0], pair.views[1][:, 0] * 16)
    np.testing.assert_array_equal(
        awa(classes=["seal", "rat"], per_class=4, seed=1).views[0][:4], pair.views[0][:4]
    )
    assert awa(classes=["seal", "giant+panda"], per_class=4, seed=2).checksum() != pair.checksum()
    for options in [{"classes": ["rat", "yeti"]}, {"classes": ["rat"]}, {"views": ["hog"]}, {"per_class": 0}]:
        with pytest.raises(InputError, match=f"data.{next(iter(options))}"):
            awa(**options)
    with pytest.raises(MissingDataset, match=r"no cq\.npz"):
        awa(views=["cq", "surf"])


def test_awa_folders_are_converted_once(folder, monkeypatch):
    for path, text in [*image_files("surf"), *image_files("phog")]:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(text)
    check(awa())
    with monkeypatch.context() as patch:
        patch.delattr(awa_sources, "_convert")
        check(awa())
    (folder / path).unlink()
    with pytest.raises(InputError, match="different images of seal"):
        awa()


def test_awa_archives_are_never_unpacked(folder, tmp_path):
    write_archives(folder, [("../outside.txt", b"1"), (str(tmp_path / "absolute.txt"), b"1")])
    check(awa())
    assert not list(tmp_path.rglob("*.txt"))


def test_awa_downloads_once(server, tmp_path):
    write_archives(tmp_path / "site")
    check(awa(url=server))
    check(awa(url=None))


def test_a_failed_download_says_what_to_put_where(server, folder, tmp_path):
    message = f"AwA-features-phog.tar.bz2.*{re.escape(str(folder))}"
    with pytest.raises(MissingDataset, match=f"404.*{message}"):
        awa(url=server)
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "AwA-features-surf.tar.bz2").write_text("<html>Moved</html>")
    with pytest.raises(MissingDataset, match=message):
        awa(url=server)
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def write_second_edition(folder, rows=18):
    """Returns the archives' checksums."""
    order = np.random.default_rng(0).permutation(18)
    texts = {
        "classes": "".join(f"{number:6}\t{name}\n" for number, name in enumerate(CLASSES, 1)),
        "labels": "".join(f"{code + 1}\n" for code in Y[order]),
        "filenames": "".join(f"{CLASSES[Y[i]]}_{10001 + i}.jpg\n" for i in order),
        "features": "".join(" ".join(map(str, row)) + "\n" for row in VIEWS["surf"][order[:rows]]),
    }
    folder.mkdir(parents=True)
    for part, (name, member) in awa_second.MEMBERS.items():
        with zipfile.ZipFile(folder / name, "a", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(member, texts[part])
    return {file.name: hashlib.md5(file.read_bytes()).hexdigest() for file in folder.iterdir()}


def test_with_no_first_edition_the_second_is_downloaded_once_and_named(server, tmp_path, monkeypatch):
    checksums = write_second_edition(tmp_path / "site")
    with pytest.raises(MissingDataset, match=r"MD5 checksum is not.*verify=False"):
        awa(url=server)
    assert not list((tmp_path / "cache").rglob("*.zip"))
    monkeypatch.setattr(awa_second, "MD5", checksums)
    for data in (awa(url=server), awa(url=None)):
        np.testing.assert_array_equal(data.views[0], VIEWS["surf"])
        assert data.labels.tolist() == [CLASSES[code] for code in Y]
        assert "other features than the TMvRKM paper's" in data.describe()


def test_the_first_edition_is_preferred_and_never_replaced_when_asked_for(folder):
    write_second_edition(folder)
    with pytest.raises(MissingDataset, match="first edition"):
        awa(views=["surf", "phog"])  # as the papers' experiments ask
    for view, values in VIEWS.items():
        np.savez(folder / view, X=values, y=Y, classes=CLASSES)
    check(awa())
    assert awa(views="resnet101", per_class=2).widths == [4]


def test_a_second_edition_that_is_cut_short_is_refused(folder):
    write_second_edition(folder, rows=17)
    with pytest.raises(InputError, match="17 rows for 18 labels"):
        awa()


def test_uci_layouts(tmp_path):
    folder = tmp_path / "data" / "uci"
    with pytest.raises(MissingDataset, match=r"pima\.csv"):
        uci("pima")
    table = pd.DataFrame(VIEWS["phog"], range(1, 19), ["f1", "f2"]).assign(clase=Y)
    for name in ("my-set/my-set_R.dat", "two/two_train_R.dat", "two/two_test_R.dat"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        table.to_csv(folder / name, sep="\t")
    table.to_csv(folder / "plain.csv", index=False)
    for name in ("my_set", "plain", "two"):
        np.testing.assert_array_equal(uci(name).views[0], VIEWS["phog"])
    assert uci("two").test.labels.tolist() == Y.tolist()


def test_openml(monkeypatch):
    def fetch(name=None, **options):
        if name != "pets":
            raise URLError("offline")
        target = pd.Series(["a", "b"], dtype="category")
        return Bunch(data=pd.DataFrame({"x": [1.0, None]}), target=target, target_names=["kind"])

    monkeypatch.setattr("sklearn.datasets.fetch_openml", fetch)
    assert "labels (kind): 2 classes; a: 1, b: 1" in openml("pets").describe()
    with pytest.raises(MissingDataset, match=r"offline.*data=file"):
        openml(61)


REAL_FILES = {
    "multiview/aus.mat": (690, [14, 14], 2),
    "multiview/MSRC-v5.mat": (210, [24, 576, 512, 256, 254], 7),
    "multiview/WebKB.mat": (1051, [2949, 334], 2),
    "multiview/3Sources.mat": (169, [3560, 3631, 3068], 6),
    "multiview/BBCSport.mat": (544, [3183, 3203], 5),
    "multiview/CiteSeer.mat": (3312, [3312, 3703], 6),
    "multiview/my_UCI.mat": (2000, [240, 76, 6], 10),
    "multiview/Wiki_fea.mat": (2866, [128, 10], 10),
    "multiview/Handwritten_fea.mat": (2000, [216, 76, 64, 6, 240, 47], 10),
    "multiview/mfeat": (2000, [216, 76, 64, 6, 240, 47], 10),
    "raw/hepatitis.dat": (155, [19], 2),
    "raw/mammographic.dat": (961, [5], 2),
    "raw/breast.dat": (286, [9], 2),
    "raw/new-thyroid1.dat": (215, [5], 2),
    "raw/iris.arff": (150, [4], 3),
    "raw/fertility.arff": (100, [9], 2),
    "raw/heart_scale": (270, [13], 2),
    "raw/house-votes-84.data": (435, [16], 2),
    "raw/tic-tac-toe.data": (958, [9], 2),
    "raw/pima_R.dat": (768, [8], 2),
}


@pytest.mark.parametrize("name", REAL_FILES)
def test_real_files(real_data, name):
    data = read_dataset(real_data / name)
    assert (data.n_rows, data.widths, len(set(data.labels))) == REAL_FILES[name]


def test_real_awa_folders_agree_with_the_npz_files(real_data):
    packed = awa(path=real_data / "awa")
    folders = awa(path=real_data / "awa" / "rebuilt_layout")
    assert (packed.n_rows, packed.widths, folders.n_rows) == (6180, [2000, 252], 30)
    for whole, few in zip(packed.views, folders.views, strict=True):
        np.testing.assert_allclose(
            few[folders.labels == "rat"], whole[packed.labels == "rat"][:10], rtol=1e-6
        )
