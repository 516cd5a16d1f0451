"""`Dataset.check` and `jaxdata check`, against planted faults and against NumPy on real data."""

import numpy as np
import pytest
from helpers import says
from PIL import Image

import jaxdata
from jaxdata._cli import main


@pytest.fixture
def planted():
    images = np.random.default_rng(0).integers(0, 256, (30, 5, 5, 3), np.uint8)
    labels = np.arange(30) % 3
    images[[7, 10]] = images[1]  # The same label.
    images[5] = images[3]  # Another label.
    images[[23, 26]] = images[2]  # In both splits.
    images[12] = 9, 0, 200
    splits = {"train": slice(20), "test": slice(20, 30)}
    arrays = {name: {"image": images[rows], "label": labels[rows]} for name, rows in splits.items()}
    with says("2 of the images in test are also in train"):
        return jaxdata.create("mine", arrays, class_names=["a", "b", "c"])


def _lists(arrays):
    return {name: each.tolist() for name, each in arrays.items()}


def test_each_planted_fault_is_found(planted):
    found = planted.check()
    assert _lists(found.duplicates) == {"train": [5, 7, 10], "test": [6]}
    assert _lists(found.shared) == {("train", "test"): [3, 6]}
    assert _lists(found.conflicts) == {"train": [3, 5], "test": []}
    assert _lists(found.blank) == {"train": [12], "test": []}
    assert _lists(found.class_counts) == {"train": [7, 7, 6], "test": [3, 3, 4]}


def test_views_are_compared_by_their_classes_names(planted):
    found = planted[:3].check(turned=planted[:3].select_classes(["c", "b"], relabel=True))
    assert _lists(found.shared) == {("train", "turned"): [0, 1]}
    assert _lists(found.conflicts) == {"train": [], "turned": []}


def test_the_command_prints_and_draws_them(planted, tmp_path, capsys):
    assert main(["check", "mine", "--picture", str(tmp_path / "rows.png")]) == 0
    printed = capsys.readouterr().out
    for line in ("2 are also in train: rows 3, 6", "classes: a 7, b 7, c 6", "Wrote 9 rows"):
        assert line in printed
    assert Image.open(tmp_path / "rows.png").width > 1000


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mnist", "fashion_mnist", "cifar10"])
def test_real_datasets_have_numpys_counts(real, name):
    train, test = (jaxdata.dataset(name, each, source=real / name) for each in ("train", "test"))
    found = train.check()
    images = {"train": train.read()["image"], "test": test.read()["image"]}
    distinct = {split: {row.tobytes() for row in each} for split, each in images.items()}
    for split, each in images.items():
        assert len(found.duplicates[split]) == len(each) - len(distinct[split])
        assert len(found.blank[split]) == (np.ptp(each, axis=(1, 2)) == 0).all(1).sum()
    assert len(found.shared["train", "test"]) == len(distinct["train"] & distinct["test"])
    np.testing.assert_array_equal(found.class_counts["test"], np.bincount(test.labels))
