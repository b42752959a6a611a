import io
import json
import os
import pickle
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_array_equal
from scipy import sparse

import dense_reference as ref
from rkmflow import CIRKM, RKM, ModelFileError, MvRKM, StorageError, TMvRKM, load, plugins, train
from rkmflow.modelfile import version1
from rkmflow.modelfile.narrow import narrowed, widened
from rkmflow.modelfile.writer import Writer
from rkmflow.rows.blocks import matrix_bytes
from rkmflow_weighting import ClassInformed

VIEWS, Y = ref.blobs(classes=3)


@pytest.fixture
def path(tmp_path):
    TMvRKM().fit(VIEWS, Y).save(tmp_path / "m.rkm")
    return tmp_path / "m.rkm"


def rewrite(path, change=lambda text: text, entries=()):
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()} | dict(entries)
    files["manifest.json"] = change(files["manifest.json"].decode())
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)


@pytest.mark.parametrize(
    "model",
    [
        RKM(kernel="polynomial", degree=2, class_weight={"a": 2.0}),
        CIRKM(radius="diameter", random_state=np.random.RandomState(0)),
        MvRKM(kernel=("rbf", "laplacian"), weighting=ClassInformed(), view_weights="auto", probability=True),
        TMvRKM(solver="nystrom", n_centres=20, sigma=np.array([1.0, 2.0])),
    ],
)
def test_round_trip(model, tmp_path):
    views = [pd.DataFrame(VIEWS[0]).add_prefix("é"), sparse.csr_array(VIEWS[1])]
    model.fit(views, np.array(["a", "b", "c"])[Y], np.arange(len(Y)) % 4).save(tmp_path / "new" / "m.rkm")
    loaded = load(tmp_path / "new" / "m.rkm")
    assert type(loaded) is type(model) and vars(loaded).keys() == vars(model).keys()
    assert_array_equal(loaded.decision_function(views), model.decision_function(views))
    assert_array_equal(loaded.predict(views), model.predict(views))
    assert_array_equal(loaded.weights_, model.weights_)
    if model.probability:
        assert_array_equal(loaded.predict_proba(views), model.predict_proba(views))


def test_a_nystrom_file_does_not_grow_with_the_rows(tmp_path):
    sizes = []
    for n in (1000, 8000):
        TMvRKM(solver="nystrom", n_centres=50).fit(*ref.blobs(n)).save(tmp_path / "m.rkm")
        sizes.append((tmp_path / "m.rkm").stat().st_size)
    assert sizes[1] < 1.2 * sizes[0] < 20_000


def test_a_file_names_plugins_and_no_import_path(path):
    manifest = zipfile.ZipFile(path).read("manifest.json").decode()
    assert ["model", "tmvrkm"] in json.loads(manifest)["plugins"]
    assert "rkmflow_rkm" not in manifest and "rkmflow." not in manifest


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 3', '"version": 4', "newer rkmflow"),
        ('"tmvrkm"', '"their_model"', "needs the model plugin 'their_model'"),
        ('"tmvrkm"', '"os.system"', "needs the model plugin"),
        ('"summed_kernel"', '"subprocess.Popen"', "damaged"),
        ('"balanced"', '"predict"', "would replace TMvRKM.predict"),
        ("{", "[", "damaged"),
    ],
)
def test_altered_manifests(path, old, new, message):
    rewrite(path, lambda text: text.replace(old, new))
    with pytest.raises(ModelFileError, match=message):
        load(path)


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_pickles_are_never_opened(path):
    marker, buffer = Marker(path.with_name("ran")), io.BytesIO()
    np.save(buffer, np.array([marker]))
    rewrite(path, entries={"1.npy": buffer.getvalue()})
    path.with_name("p.rkm").write_bytes(pickle.dumps(marker))
    for file in (path, path.with_name("p.rkm")):
        with pytest.raises(ModelFileError, match="damaged"):
            load(file)
    assert not marker.path.exists()


def test_damage_never_changes_predictions_in_silence(path):
    whole, expected, refused = path.read_bytes(), load(path).decision_function(VIEWS), 0
    for place in np.random.default_rng(0).integers(0, len(whole), 60):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :]):
            path.write_bytes(damaged)
            try:
                assert_array_equal(load(path).decision_function(VIEWS), expected)
            except ModelFileError as error:
                refused += str(path) in str(error)
    assert refused > 100


def test_a_failed_save_keeps_the_earlier_file(path, monkeypatch):
    class Unregistered(MvRKM):
        pass

    def full(*_):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    with pytest.raises(ModelFileError, match="Unregistered is not registered"):
        Unregistered().fit(VIEWS, Y).save(path)
    monkeypatch.setattr(Writer, "_entry", full)
    with pytest.raises(StorageError, match="No space left"):
        MvRKM().fit(VIEWS, Y).save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def objects_in(tree):
    if isinstance(tree, dict) and "object" in tree:
        yield tree["object"]
    for branch in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from objects_in(branch)


def test_every_renamed_or_missing_key_is_an_error(path):
    text = zipfile.ZipFile(path).read("manifest.json").decode()
    places = [(i, key) for i, saved in enumerate(objects_in(json.loads(text))) for key in saved[2]]
    assert {"sigma", "eta", "coefficients"} < {key for _, key in places}
    for turn, (i, key) in enumerate(places):
        manifest = json.loads(text)
        state = list(objects_in(manifest))[i][2]
        value = state.pop(key)
        state |= {"renamed": value} if turn % 2 else {}
        rewrite(path, lambda _, manifest=manifest: json.dumps(manifest))
        with pytest.raises(ModelFileError, match=f"lacks '{key}'"):
            load(path)


def test_a_renamed_key_is_an_error_in_format_1_too(tmp_path):
    path = Path(shutil.copy(Path(__file__).parent / "released/v1_kernel_rbf.rkm", tmp_path))
    rewrite(path, lambda text: text.replace('null, "sigma":', 'null, "width":'))
    with pytest.raises(ModelFileError, match="width"):
        load(path)


def test_attributes_of_a_users_own_are_kept(path):
    model = load(path)
    model.trained_by = {"team": "lab"}
    model.save(path)
    assert load(path).trained_by == {"team": "lab"}


@pytest.mark.skipif(os.name == "nt", reason="uses POSIX permissions")
def test_saving_again_keeps_the_permissions(path):
    path.chmod(0o600)
    load(path).save(path)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["1.npy", "manifest.json"])
def test_compressed_entries_are_bounded_by_the_budget(path, name):
    with zipfile.ZipFile(path) as archive:
        files = {entry: archive.read(entry) for entry in archive.namelist()}
    for padding in (0, 6_000_000):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for entry, data in files.items():
                archive.writestr(entry, data + b" " * padding * (entry == name))
        if not padding:
            assert load(path, memory="50MB").score(VIEWS, Y) > 0.8
    with pytest.raises(ModelFileError, match="compressed entries that unpack to 7MB"):
        load(path, memory="50MB")


def test_another_scikit_learn_is_named_as_such(tmp_path, request):
    path = tmp_path / "m.rkm"
    plugin = plugins().load_file(Path(__file__).parents[2] / "examples/forest_plugin.py")
    request.addfinalizer(lambda: plugins().unregister(plugin))
    plugins().get("model", "forest")(n_estimators=2).fit(VIEWS, Y).save(path)
    rewrite(path, lambda text: text.replace(f'"{sklearn.__version__}"', '"0.24.1"'))
    with pytest.warns(UserWarning, match=r"saved with scikit-learn 0\.24\.1"):
        load(path)
    entry = next(name for name in zipfile.ZipFile(path).namelist() if name.endswith("skops"))
    inner = io.BytesIO(zipfile.ZipFile(path).read(entry))
    with zipfile.ZipFile(inner) as old, zipfile.ZipFile(moved := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"sklearn.tree._tree", b"sklearn.tree._gone"))
    rewrite(path, entries={entry: moved.getvalue()})
    with pytest.raises(ModelFileError, match=r"cannot open it.*scikit-learn==0\.24\.1") as refusal:
        load(path)
    assert "damaged" not in str(refusal.value)
    with zipfile.ZipFile(Path(__file__).parent / "released/plugins/v1_forest.rkm") as archive:
        entry = next(name for name in archive.namelist() if name.endswith("skops"))
        assert version1.scikit_learn_version(zipfile.ZipFile(io.BytesIO(archive.read(entry)))) == "1.9.1"


def undeclared_in(node):
    """The attributes that a manifest holds beyond its classes' records."""
    if isinstance(node, dict):
        yield from node["object"][3] if "object" in node else ()
        node = list(node.values())
    for item in node if isinstance(node, list) else ():
        yield from undeclared_in(item)


@pytest.mark.parametrize("name", sorted(plugins().entries("model")))
@pytest.mark.parametrize("missing", [False, True])
def test_built_in_models_declare_all_that_a_run_saves(name, missing, tmp_path):
    views, y = ref.blobs(60)
    tables = [pd.DataFrame(view).add_prefix(f"view{v}_") for v, view in enumerate(views)]
    tables[0]["site"] = np.resize(["north", "south", "east"], len(y))
    amounts = np.exp(views[0][:, 0] + y)
    labels = {
        "numbers": {"label": views[0][:, 0] + y},
        "counts": {"label": amounts},
        "survival": {"months": amounts, "event": y},
        "labels": {"fever": y, "cough": views[0][:, 0] > 0},
    }.get(plugins().get("model", name).target_kind, {"label": y})
    tables[0] = tables[0].assign(**labels)
    label = list(labels) if len(labels) > 1 else "label"
    if missing:
        tables[1][:10] = np.nan
    model = plugins().get("model", name)()
    small = {"n_estimators": 5, "max_iter": 5} if name.startswith(("forest", "boosting")) else {}
    model.set_params(**{key: value for key, value in small.items() if key in model.get_params()})
    if name in ("mvrkm", "regressor"):
        model.set_params(kernel="learned")
    run = train(tables, label=label, model=model, search="none", importance=False)
    run.model.save(tmp_path / "m.rkm")
    with zipfile.ZipFile(tmp_path / "m.rkm") as archive:
        assert not list(undeclared_in(json.loads(archive.read("manifest.json"))))


def test_the_manifest_lists_an_attribute_that_no_record_has(path):
    model = load(path)
    model.note_ = "mine"
    model.save(path)
    with zipfile.ZipFile(path) as archive:
        assert set(undeclared_in(json.loads(archive.read("manifest.json")))) == {"note_"}


@pytest.mark.parametrize("seed", range(5))
def test_narrow_columns_come_back_exactly(seed):
    random = np.random.default_rng(seed)
    scales = 10.0 ** random.integers(-3, 12, 40)
    columns = [random.normal(0, scale, 300).round(random.integers(0, 9)) for scale in scales]
    table = np.column_stack([*columns, random.random(300, np.float32), random.integers(0, 256, 300)])
    table[random.integers(20, 300, 5), random.integers(0, 40, 5)] = [np.nan, np.inf, 1e300, 2**31, 1 / 3]
    integers = random.integers(-(10**seed), 10**seed, (300, 3)) * [1, 100, 2**40]
    for array in (table, integers, table[:, :40].clip(0, 9).round().astype(np.float32), np.arange(999)):
        back = widened(narrowed(array), array.dtype.str, array.ndim)
        assert back.dtype == array.dtype
        assert_array_equal(back, array)


def test_a_file_holds_each_column_in_its_own_type_and_nothing_twice(tmp_path):
    random = np.random.default_rng(0)
    rows = np.column_stack([random.integers(0, 200, (500, 20)), random.random((500, 20)).round(4)])
    model = MvRKM().fit(rows, rows[:, 0] > 99)
    model.save(tmp_path / "m.rkm")
    size = (tmp_path / "m.rkm").stat().st_size
    assert size < 500 * (20 * 1 + 20 * 2 + 16) + 8000
    assert_array_equal(load(tmp_path / "m.rkm").decision_function(rows), model.decision_function(rows))

    values, texts = random.random(2000), [f"level {i}" for i in range(2000)]
    model.notes = [values, texts] * 2 + [values.copy(), texts.copy()]
    model.save(tmp_path / "m.rkm")
    assert (tmp_path / "m.rkm").stat().st_size < size + values.nbytes + len(json.dumps(texts)) + 1000
    *_, again_values, again_texts = load(tmp_path / "m.rkm").notes
    assert (again_values.tolist(), again_texts) == (values.tolist(), texts)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_models_of_single_views_store_no_rows_again(form, tmp_path):
    first, second = np.random.default_rng(0).normal(size=(2, 200, 60))
    second[:20] = np.nan
    views, path = [form(first), form(second)], tmp_path / "m.rkm"
    model = MvRKM().fit(views, first[:, 0] + np.nan_to_num(second[:, 0]) > 0)
    model.save(path)
    assert path.stat().st_size < 1.3 * sum(map(matrix_bytes, views))
    assert_array_equal(load(path).decision_function(views), model.decision_function(views))

    places = io.BytesIO()
    np.save(places, np.zeros(201, int))
    text = zipfile.ZipFile(path).read("manifest.json").decode()
    rewrite(path, entries={re.search(r'"part": \[\d+, {"array": "(.*?)"', text)[1]: places.getvalue()})
    with pytest.raises(ModelFileError, match="too many rows"):
        load(path)
