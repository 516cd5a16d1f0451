"""A class keeps its images, however files and users list or spell the classes."""

import pickle
import unicodedata

import numpy as np
import pytest
import writers as w
from helpers import assert_rows

import jaxdata

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SHADES = {"cat": 10, "dog": 20, "emu": 30}


def _images(animals):
    return np.array([np.full((4, 4, 1), SHADES[each]) for each in animals], np.uint8)


def _folders(root, spellings=tuple(SHADES)):
    w.folders(root, _images(SHADES), range(3), spellings)


def _parquet(path, animals):
    w.hub_parquet(path, _images(animals), names=animals, label=np.arange(len(animals)))


def _shades(split="train"):
    """The shade of each class's images."""
    data = jaxdata.dataset("mine", split)
    return sorted({(data.class_names[row["label"]], row["image"].item(0)) for row in data})


@pytest.mark.parametrize("edition", ["folders", "parquet"])
@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["emu", "cat", "dog"], [1, 2, 0]),
        (["Dog", "ant", "Emu", "CAT"], [3, 0, 2]),
    ],
)
def test_class_names_number_the_classes_that_they_name(src, edition, names, labels):
    _folders(src) if edition == "folders" else _parquet(src / "train.parquet", list(SHADES))
    data = jaxdata.create("mine", source=src, class_names=names)
    assert_rows(data, _images(SHADES), labels)
    assert data.class_names == tuple(names)


@pytest.mark.parametrize(
    "names", [["chat", "dog", "émeu"], ["x", "y", "z"], ["hound", "cat", "emu"]]
)
def test_other_names_are_refused_and_a_dict_renames(src, names):
    _folders(src)
    with pytest.raises(jaxdata.DataError, match=r"not among those of class_names.*pass a dict"):
        jaxdata.create("mine", source=src, class_names=names)
    data = jaxdata.create("mine", source=src, class_names=dict(zip(SHADES, names, strict=True)))
    assert_rows(data, _images(SHADES), [0, 1, 2])
    assert data.class_names == tuple(names)


def test_a_dict_may_rename_some_classes_but_each_key_must_be_one(src):
    _folders(src)
    assert jaxdata.create("a", source=src, class_names={"dog": "ant"}).class_names == (
        "cat",
        "ant",
        "emu",
    )
    with pytest.raises(jaxdata.DataError, match="renames dgo, and the files have no such class"):
        jaxdata.create("b", source=src, class_names={"dgo": "ant"})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("batches.meta.txt", b"cat\ndog\nemu\n"),
        ("batches.meta", pickle.dumps({b"label_names": [b"cat", b"dog", b"emu"]}, 2)),
        ("BATCHES.META", pickle.dumps({"label_names": ["cat", "dog", "emu"]}, 0)),
    ],
    ids=["text", "pickle", "protocol 0"],
)
def test_a_meta_file_names_the_classes(src, name, content):
    images, labels = w.rows(9, (32, 32, 3), 3)
    w.pickled(src / "data_batch_1", images, labels)
    w.save(src / name, content)
    assert jaxdata.create("plain", source=src).class_names == ("cat", "dog", "emu")
    data = jaxdata.create("mine", source=src, class_names=["emu", "dog", "cat"])
    assert_rows(data, images, 2 - labels)


def _numbered(src, numbers):
    images = np.array(numbers, "u1").reshape(-1, 1, 1, 1)
    w.folders(src, images, numbers, [str(number) for number in range(13)])
    return jaxdata.create("mine", source=src, class_names=list("abcdefghijkl")).read()


@pytest.mark.parametrize("numbers", [range(12), [0, 2, 10, 11]])
def test_numbered_folders_take_the_name_of_their_number(src, numbers):
    rows = _numbered(src, numbers)
    assert rows["label"].tolist() == rows["image"].ravel().tolist()


def test_folders_numbered_from_one_are_not_named_in_string_order(src):
    with pytest.raises(jaxdata.DataError, match="pass a dict"):
        _numbered(src, range(1, 13))


def test_a_later_file_may_have_numbers_for_names(src):
    _parquet(src / "train.parquet", ["cat", "dog"])
    w.hub_parquet(src / "test.parquet", _images(["dog"]), names=["0", "1"], label=[1])
    jaxdata.create("mine", source=src)
    assert _shades("test") == [("dog", 20)]


@pytest.mark.parametrize("renamed", [None, ["x", "y", "z"]])
def test_files_may_list_their_classes_in_different_orders(src, renamed):
    _parquet(src / "train-00000-of-00002.parquet", ["cat", "dog", "emu"])
    _parquet(src / "train-00001-of-00002.parquet", ["emu", "cat"])
    _parquet(src / "test.parquet", ["dog", "emu", "cat"])
    jaxdata.create(
        "mine", source=src, class_names=renamed and dict(zip(SHADES, renamed, strict=True))
    )
    assert _shades() == _shades("test") == list(zip(renamed or SHADES, (10, 20, 30), strict=True))


def test_a_class_that_only_a_later_split_has_needs_class_names(src):
    _parquet(src / "train.parquet", ["dog", "cat"])
    _parquet(src / "test.parquet", ["emu", "dog"])
    with pytest.raises(
        jaxdata.DataError, match="emu, which are not among those of the train split"
    ):
        jaxdata.create("mine", source=src)
    jaxdata.create("mine", source=src, class_names=["dog", "cat", "emu"])
    assert _shades("test") == [("dog", 20), ("emu", 30)]


def test_a_catalog_dataset_keeps_the_catalogs_labels(src):
    images, labels = w.rows(30, (28, 28, 1), 10)
    names = [name.replace("-", " - ") for name in jaxdata.info("fashion_mnist").class_names]
    own = np.array([sorted(names).index(names[label]) for label in labels])
    w.hub_parquet(src / "train.parquet", images, names=sorted(names), label=own)
    assert_rows(jaxdata.dataset("fashion_mnist", source=src), images, labels)


def test_splits_may_spell_a_folder_differently(src):
    _folders(src / "Train", ["Café", "Hot Dog", "emu"])
    _folders(src / "Test", [unicodedata.normalize("NFD", "café"), "hot_dog", "EMU"])
    _folders(src / "val", ["CAFÉ", "Hot Dog", "Emu"])
    assert jaxdata.create("mine", source=src).class_names == ("Café", "Hot Dog", "emu")
    assert _shades() == _shades("test") == _shades("val")


def test_signs_tell_classes_apart_and_one_that_train_lacks_is_named(src):
    _folders(src / "train", ["-1", "1.5", "C++"])
    _folders(src / "test", ["1", "15", "C"])
    with pytest.raises(jaxdata.DataError, match="classes 1, 15, C, which are not among"):
        jaxdata.create("mine", source=src)


def test_an_image_is_told_by_its_content(src):
    for name in ("a.png", "b.JFIF", "c"):
        w.save(src / "cat" / name, w.png(_images(["cat"])[0]))
    assert len(jaxdata.create("mine", source=src)) == 3


@pytest.mark.parametrize("title", ["Label", "class", "category_id", "fine_label"])
def test_the_usual_titles_of_labels(src, title):
    columns = {"id": [4, 5, 6], "age": [7, 8, 9], "url": list("abc"), title: [2, 0, 1]}
    w.hub_parquet(src / "train.parquet", _images(SHADES), "Image", **columns)
    assert_rows(jaxdata.create("mine", source=src), _images(SHADES), [2, 0, 1])
