"""Split expressions, indexing and views."""

import pickle

import numpy as np
import pytest
from helpers import joined
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxdata


@pytest.mark.parametrize(
    ("split", "index"),
    [
        ("train[:90%]", range(91)),
        ("train[90%:]", range(91, 101)),
        ("train[-10%:]", range(91, 101)),
        ("train[2.5%:50%]", range(3, 50)),
        (" Train[ -5 : ] ", range(96, 101)),
        ("train[:1_000]", range(101)),
        ("train[5:2]", []),
        ("test", range(30)),
        ("all", range(131)),
        ("train[:2]+test[:2]", [0, 1, 101, 102]),
        ("test[-1:] + train[:1] + train[:1]", [130, 0, 0]),
    ],
)
def test_split_expressions(toy_dir, arrays, split, index):
    data = jaxdata.dataset("toy", split, data_dir=toy_dir)
    assert data.index.tolist() == list(index)
    test = arrays["image"][:30][::-1]
    stored = test if split == "test" else np.concatenate([arrays["image"], test])
    assert np.array_equal(data.read()["image"], stored[list(index)])


@pytest.mark.parametrize(
    "split",
    [
        "",
        "train[",
        "train[5]",
        "train[::2]",
        "train[:101%]",
        "train[1:5%]",
        "train+",
        "train[:1.5]",
        "train[:1 0]",
        "trian",
    ],
)
def test_wrong_split_expressions(toy_dir, split):
    with pytest.raises(ValueError, match="Did you mean 'train'" if split == "trian" else "^split "):
        jaxdata.dataset("toy", split, data_dir=toy_dir)


def test_a_share_of_a_split_stored_class_by_class_is_that_share_of_each_class():
    images, labels = np.zeros((100, 2, 2), np.uint8), np.repeat([2, 0, 1], [50, 30, 20])
    rows = {"train": labels, "test": np.random.default_rng(0).permutation(labels)}
    jaxdata.create("folders", {s: {"image": images, "label": each} for s, each in rows.items()})
    head, tail = (jaxdata.dataset("folders", f"train[{part}]") for part in (":80%", "80%:"))
    assert np.bincount(head.labels).tolist() == [24, 16, 40]
    assert sorted([*head.index, *tail.index]) == list(range(100))
    assert jaxdata.dataset("folders", "train[:80]").index.tolist() == list(range(80))
    assert jaxdata.dataset("folders", "test[:80%]").index.tolist() == list(range(80))


def test_partition_keeps_a_rows_copies_together(toy):
    repeated = toy[np.arange(303) % 101]
    larger, smaller = repeated.partition([0.8, 0.2], seed=1)
    assert not set(larger.index) & set(smaller.index)
    assert sorted([*larger.index, *smaller.index]) == sorted(repeated.index)
    assert abs(len(smaller) - 60) <= 6


def test_all_leaves_out_an_unlabelled_split_of_ones_own(tmp_path):
    images = {"image": np.zeros((3, 2, 2), np.uint8)}
    labelled = images | {"label": np.arange(3)}
    jaxdata.create("mixed", {"train": labelled, "val": labelled, "test": images}, data_dir=tmp_path)
    jaxdata.create("bare", {"train": images, "test": images}, data_dir=tmp_path)
    assert jaxdata.dataset("mixed", "all", data_dir=tmp_path).labels.tolist() == [0, 1, 2] * 2
    assert len(jaxdata.dataset("bare", "all", data_dir=tmp_path)) == 6


@pytest.mark.parametrize("split", ["val", "validation"])
def test_the_test_split_is_not_given_for_validation(split):
    with pytest.raises(ValueError, match=r"has no split .*train\[90%:\]"):
        jaxdata.dataset("fashion_sample", split)


def test_rows_and_subscripts(toy, arrays):
    for at in (0, -1, np.int32(57)):
        np.testing.assert_equal(toy[at], {name: array[at] for name, array in arrays.items()})
    assert sum(1 for _ in toy[:3]) == 3
    for wrong in (101, -102, [0, 101], np.ones(100, bool)):
        with pytest.raises(IndexError, match="101"):
            toy[wrong]
    for wrong in (1.5, (1, 2), "image", [[0]], True):
        with pytest.raises(TypeError, match="Index a Dataset"):
            toy[wrong]


@pytest.mark.slow
@given(st.data())
@settings(max_examples=40)
def test_views_compose_as_numpy_indexing_does(toy_dir, data):
    view = jaxdata.dataset("toy", "all", data_dir=toy_dir)
    model = view.read() | {"index": np.arange(131)}
    for number in range(4):
        count = len(view)
        at = data.draw(
            st.slices(count)
            | st.lists(st.booleans(), min_size=count, max_size=count).map(
                lambda x: np.array(x, bool)
            )
            | st.lists(st.integers(-count, count - 1), min_size=1)
            if count
            else st.slices(0)
        )
        view, model = view[at], {name: array[at] for name, array in model.items()}
        if data.draw(st.booleans()):
            model[f"new{number}"] = np.arange(len(view), dtype="i4")
            view = view.with_fields(**{f"new{number}": range(len(view)) or np.zeros(0, int)})
    np.testing.assert_equal(pickle.loads(pickle.dumps(view)).read() | {"index": view.index}, model)


def test_a_dataset_cannot_be_changed_through_what_it_gives_or_takes(toy):
    weights = np.ones(101, "f4")
    view = toy.with_fields(weight=weights)
    weights[0] = view.read()["weight"][0] = view.read()["label"][0] = view[0]["box"][0] = 77
    assert view[0]["weight"] == 1 and 77 not in (view[0]["label"], view[0]["box"][0, 0])
    for array in (view.labels, view.index, view.stats.mean):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1


def test_making_views_reads_no_pixels(arrays, store):
    jaxdata.create("mine", {"train": arrays})
    next(store.glob("mine/train/*/image/c/0/0/0/0")).unlink()
    view = (
        jaxdata.dataset("mine", "train[3:]")[::2]
        .select_classes([0, 1])
        .per_class(3)
        .partition([0.5, 0.5])[0]
    )
    assert (len(view.with_label("flag")), len(view.fingerprint)) == (3, 64)


def test_select_classes(toy):
    view = toy[::-1].select_classes(["D", 1], relabel=True)
    assert (view.class_names, view.num_classes) == (("d", "b"), 2)
    assert np.array_equal(np.array([3, 1])[view.labels], toy.labels[view.index])
    assert view.index.tolist() == [at for at in range(100, -1, -1) if toy.labels[at] in (1, 3)]
    assert toy.select_classes([3]).num_classes == 5
    for label, positions in view.class_indices().items():
        assert np.array_equal(positions, np.flatnonzero(view.labels == label))
    for wrong in ([5], ["z"], [1, 1], []):
        with pytest.raises(ValueError, match=r"(?i)class"):
            toy.select_classes(wrong)


def test_per_class(toy):
    assert np.bincount(toy.per_class([5, 4, 0, 2, 1]).labels).tolist() == [5, 4, 0, 2, 1]
    assert np.bincount(toy.select_classes([1]).per_class(3).labels).tolist() == [0, 3]
    assert (
        set(toy.per_class({"a": 2}).index)
        < set(toy.per_class(5).index)
        != set(toy.per_class(5, seed=1).index)
    )
    picks = np.bincount(np.concatenate([toy.per_class(5, seed).index for seed in range(300)]))
    expected = 300 * 5 / np.bincount(toy.labels)[toy.labels]
    assert np.abs(picks - expected).max() < 4.5 * np.sqrt(expected.max())
    with pytest.raises(ValueError, match="has only"):
        toy.per_class(50)


@pytest.mark.parametrize("stratify", [True, False])
def test_partition(toy, stratify):
    fractions = [0.7, 0.2, 0.1]
    parts = toy.partition(fractions, seed=3, stratify=stratify)
    assert [len(part) for part in parts] == [71, 20, 10]
    assert sorted(np.concatenate([part.index for part in parts])) == list(range(101))
    assert (
        parts[0].fingerprint != toy.partition(fractions, seed=4, stratify=stratify)[0].fingerprint
    )
    shares = np.array([np.bincount(part.labels, minlength=5) for part in parts])
    assert (np.abs(shares - np.outer(fractions, np.bincount(toy.labels))).max() < 1.1) == stratify
    with pytest.raises(ValueError, match="sums to 1"):
        toy.partition([0.5, 0.6])
    with pytest.raises(ValueError, match="sums to 1"):
        toy.partition("90/10")
    with pytest.raises(ValueError, match="fractions must be a list"):
        toy.partition({"fit": 0.5, "held out": 0.5})
    with pytest.raises(ValueError, match="weights must be one finite number per row"):
        jaxdata.Weighted({0: 1, 1: 2})


def test_partition_gives_tiny_classes_their_share():
    data = jaxdata.dataset("fashion_sample")
    labels = np.concatenate([np.zeros(1900, int), np.repeat(np.arange(1, 26), 4)])
    data = data.with_fields(group=labels).with_label("group")
    tails = [(data.partition([0.9, 0.1], seed)[1].labels > 0).sum() for seed in range(40)]
    assert 9 < np.mean(tails) < 11


def test_new_labels_and_fields_reach_the_batch_with_the_stored_index(toy):
    view = toy[10:18].with_fields(label=[4] * 8, cluster=range(8))
    assert (view.num_classes, view.with_label("cluster").num_classes) == (5, 8)
    for residency in ("device", "host", "store"):
        batch = joined(jaxdata.load(view, batch_size=8, residency=residency))
        assert (batch["label"] == 4).all() and np.array_equal(batch["index"], batch["cluster"] + 10)
    for wrong, message in (
        ({"label": [5] * 8}, "5 classes"),
        ({"x": [1]}, "each of 8 rows"),
        ({"image": 0}, "cannot replace"),
    ):
        with pytest.raises(ValueError, match=message):
            view.with_fields(**wrong)


def test_a_views_fingerprint_covers_its_rows_and_labels(toy):
    views = [
        toy,
        toy[1:],
        toy[::-1],
        toy.with_fields(label=toy.labels // 2),
        toy.with_label("flag"),
    ]
    assert len({view.fingerprint for view in views}) == len(views)
    assert toy[::-1][::-1].fingerprint == toy.fingerprint


def test_the_notebook_table_escapes_names(arrays):
    page = jaxdata.create("mine", {"train": arrays}, class_names=["<script>"] * 5)._repr_html_()
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert page.count("data:image/png") == 10


def test_a_set_of_classes_is_relabelled_in_the_datasets_order(toy):
    assert toy.select_classes(set("edcba"), relabel=True).class_names == tuple("abcde")
