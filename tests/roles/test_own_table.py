"""A table that the user hands over is the authority, and none of its columns is lost."""

import json
import pickle
import shlex

import numpy as np
import pytest
import tables
import writers as w
from helpers import assert_rows, joined

import jaxdata
from jaxdata import DataError
from jaxdata._cli import main

IMAGES = w.rows(6, (4, 5, 3), 1)[0]
PATHS = [f"{folder}/{number}.png" for number, folder in enumerate(["test", "cat", "dog"] * 2)]
LABELS = [1, 0, 1, 2, 0, 2]


@pytest.fixture
def photos(src):
    for path, image in zip(PATHS, IMAGES, strict=True):
        w.save(src / "photos" / path, w.png(image))
    w.save(src / "photos/stray.png", b"")
    w.save(src / "photos/labels.csv", b"file,label\n0.png,wrong")
    return src / "photos"


@pytest.mark.parametrize("form", ["folder", "zip", "tar.gz", "full", "ids", "backslashes"])
def test_its_rows_are_read_in_its_order_and_nothing_else_is_looked_at(photos, form):
    order = [5, 0, 3, 3, 1]
    cells = {
        "full": [photos / path for path in PATHS],
        "ids": list(range(6)),
        "backslashes": [path.replace("/", "\\") for path in PATHS],
    }.get(form, PATHS)
    source = None if form == "full" else photos
    if form in ("zip", "tar.gz"):
        source = w.archive(photos.parent / f"all.{form}", w.take(photos))
    pair = [cells[row] for row in order], [LABELS[row] for row in order]
    data = jaxdata.create("mine", pair, source=source)
    assert_rows(data, IMAGES[order], pair[1])
    start = f"{photos}/" * (form == "full")
    assert data.column("file").tolist() == [start + PATHS[row] for row in order]


def test_a_missing_file_is_named_and_the_others_keep_their_paths(photos):
    table = {"file": ["gone/1.png", *PATHS], "label": [0, *LABELS], "age": range(7)}
    with pytest.raises(DataError, match=r"Row 0 of .* names 'gone/1.png', and there is no such"):
        jaxdata.create("mine", table, source=photos)
    data = jaxdata.create("mine", table, source=photos, skip_broken=True)
    assert_rows(data, IMAGES, LABELS)
    assert (data.column("file").tolist(), data.column("age").tolist()) == (PATHS, [*range(1, 7)])


def test_a_table_that_is_only_found_never_reaches_outside(photos, src):
    w.save(src / "inner/a.png", w.png(IMAGES[0]))
    rows = {"file": ["a.png", "../photos/cat/1.png", str(photos / "dog/2.png")], "label": [0, 1, 2]}
    table = w.save(src / "inner/labels.csv", tables.csv_text(rows).encode())
    with pytest.raises(DataError, match="there is no such image"):
        jaxdata.create("found", source=src / "inner")
    assert_rows(jaxdata.create("given", source=table), IMAGES[:3], [0, 1, 2])
    assert jaxdata.info("other", source=table).splits == {"train": 3}


def test_two_columns_of_paths_are_asked_about(photos):
    table = {"left": PATHS, "right": PATHS[::-1]}
    with pytest.raises(DataError, match="left, right.*image_column="):
        jaxdata.create("mine", table, source=photos)
    data = jaxdata.create("mine", table, source=photos, image_column="right", label_column="none")
    np.testing.assert_array_equal(data.read()["image"], IMAGES[::-1])
    assert data.column("left").tolist() == PATHS


def test_rows_from_class_folders_keep_their_paths_when_one_is_skipped(photos):
    for path in ("stray.png", "labels.csv", "test/0.png", "test/3.png"):
        (photos / path).unlink()
    (photos / "cat/1.png").write_bytes(b"")
    data = jaxdata.create("mine", source=photos, skip_broken=True)
    assert data.column("file").tolist() == ["cat/4.png", "dog/2.png", "dog/5.png"]
    np.testing.assert_array_equal(data.read()["image"], IMAGES[[4, 2, 5]])


ODD = {
    "../../a\nb": ["é\udcff", "", "x" * 1000, None, "\0", "1"],
    "tags": [["a", "b"], [], [1], None, [[2.5]], {"k": b"\xff"}],
    "uid": [2**62 + row for row in range(6)],
    "mask": list(range(6)),
}


def _with_odd_columns(photos, name="mine", **more):
    table = {"image": PATHS, "label": LABELS, "body mass (g)": np.arange(6) / 4, **ODD}
    return jaxdata.create(name, table, source=photos, split_column="none", **more)


def test_what_cannot_be_in_a_batch_follows_every_view(photos, store, monkeypatch):
    monkeypatch.setattr("jaxdata._store.columns._PART_BYTES", 20)
    data = _with_odd_columns(photos)
    batch = joined(jaxdata.load(data, batch_size=8, shuffle=False, normalize=None))
    assert set(batch) == {"image", "label", "body_mass_g", "index", "mask"}
    assert data.column("body mass (g)").tolist() == batch["body_mass_g"][:6].tolist()
    view = data[[4, 1, 1, 5]]
    views = [
        view,
        pickle.loads(pickle.dumps(view)),
        jaxdata.concatenate([view[:1], view[1:]]),
        jaxdata.create("copy", view),
        view.map(lambda batch: batch["image"] // 2, "mapped", split="train"),
    ]
    for each in views:
        for title, cells in (ODD | {"file": PATHS}).items():
            assert each.column(title).tolist() == [cells[row] for row in (4, 1, 1, 5)]
    assert {path.parent.name for path in store.rglob("*.jsonl")} == {"_columns"}
    with pytest.raises(KeyError, match="no column 'tag'.*Did you mean 'tags'"):
        data.column("tag")


def test_text_changes_no_fingerprint_and_is_never_replaced_unasked():
    rows = {"image": IMAGES, "label": LABELS}
    plain = jaxdata.create("plain", rows)
    assert jaxdata.create("mine", rows | {"note": list("abcdef")}).fingerprint == plain.fingerprint
    with pytest.raises(DataError, match="overwrite=True"):
        jaxdata.create("mine", rows | {"note": list("uvwxyz")})
    data = jaxdata.create("mine", rows | {"note": list("uvwxyz")}, overwrite=True)
    assert jaxdata.concatenate([plain[:1], data[:1]]).column("note").tolist() == [None, "u"]
    in_memory = jaxdata.from_arrays(IMAGES, LABELS, note=list("uvwxyz"))
    assert (in_memory.fingerprint, in_memory[1:3].column("note").tolist()) == (
        data.fingerprint,
        ["v", "w"],
    )


def test_damaged_text_is_found(photos, store):
    _with_odd_columns(photos)
    for path in store.rglob("*.jsonl"):
        path.write_bytes(path.read_bytes().replace(b"cat", b"dog"))
    with pytest.raises(DataError, match="is damaged"):
        jaxdata.dataset("mine").column("file")
    assert main(["verify", "mine"]) == 1


def test_a_column_that_some_shards_lack_or_type_otherwise(src):
    for shard, facts in enumerate([{"score": 1}, {"score": 0.5, "note": "b"}, {}]):
        members = {
            "a.png": w.png(IMAGES[shard]),
            "a.cls": b"0",
            "a.json": json.dumps(facts).encode(),
        }
        w.archive(src / f"train-{shard:03}.tar", members)
    data = jaxdata.create("mine", source=src)
    np.testing.assert_array_equal(
        data.read()["score"], np.array([1, 0.5, np.nan], "f4"), strict=True
    )
    assert data.column("note").tolist() == [None, "b", None]
    assert data.column("file").tolist() == [f"train-00{shard}.tar/a.png" for shard in range(3)]


@pytest.mark.parametrize("in_a_shell", [False, True])
def test_one_refusal_says_everything_and_ends_with_a_call_to_paste(src, in_a_shell, capsys):
    steps = np.random.default_rng(0).integers(-3, 4, (12, 16, 16, 1))
    faces = (128 + steps.cumsum(1).cumsum(2) // 2).clip(0, 255).astype("u1")
    people = np.arange(12) % 4
    flat = np.stack([face.ravel("F") for face in faces])
    path = w.mat(src / "my faces.mat", fea=flat, gnd=people[:, None] + 1.0, split=[0] * 9 + [1] * 3)
    if in_a_shell:
        assert main(["create", "faces", "--source", str(path)]) == 1
        assert main(shlex.split(capsys.readouterr().err.splitlines()[-1])[1:]) == 0
    else:
        with pytest.raises(DataError) as refusal:
            jaxdata.create("faces", source=path)
        eval(str(refusal.value).splitlines()[-1])
    assert_rows(jaxdata.dataset("faces"), faces[:9], people[:9])
    assert_rows(jaxdata.dataset("faces", "test"), faces[9:], people[9:])


@pytest.mark.parametrize(
    "store_it", [lambda x, y: jaxdata.create("a", (x, y)), jaxdata.from_arrays]
)
@pytest.mark.parametrize("labels", [np.eye(3)[LABELS], np.array(LABELS, float)])
def test_arrays_are_read_as_an_npz_is(store_it, labels):
    assert_rows(store_it(IMAGES.astype("i8"), labels), IMAGES, LABELS)


@pytest.mark.parametrize("shape", [(32, 4, 4), (4, 4, 4), (64, 1, 1)])
def test_small_squares_with_many_channels_are_asked_about(src, shape):
    latents = np.random.default_rng(0).normal(size=(3, *shape)).astype("f4")
    for data in ({"splits": {"image": latents}}, {"source": w.npz(src / "a.npz", x=latents)}):
        with pytest.raises(DataError, match="channels='first'"):
            jaxdata.create("mine", **data)
        stored = jaxdata.create("mine", **data, channels="first").read()["image"]
        np.testing.assert_array_equal(stored, np.moveaxis(latents, 1, -1))
