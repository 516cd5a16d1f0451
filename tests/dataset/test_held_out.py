"""No row that is held out has a copy in training, and no share lacks a class."""

import random

import numpy as np
import pytest

import jaxdata

ROWS = 40


@pytest.fixture
def numbered():
    """Every pixel of a row is its number. The operations below keep that true."""
    images = np.broadcast_to(np.arange(ROWS, dtype="u1")[:, None, None], (ROWS, 2, 2))
    return jaxdata.create("numbered", {"train": (images, np.arange(ROWS) % 2)})


def _numbers(data):
    return data.read()["image"][:, 0, 0, 0].tolist()


def _mapped(data, name):
    return data.map(lambda batch: batch["image"][:, ::-1], name, split="train")


def _joined(*parts):
    return jaxdata.concatenate(parts, fields=["label"])


OPERATIONS = {
    "twice": lambda data, name: _joined(data, data),
    "reversed": lambda data, name: data[::-1],
    "most": lambda data, name: data[2:],
    "with a field": lambda data, name: data.with_fields(weight=np.ones(len(data))),
    "without fields": lambda data, name: _joined(data),
    "created": lambda data, name: jaxdata.create(name, {"train": data}),
    "with its copy": lambda data, name: _joined(data, jaxdata.create(name, {"train": data[::-1]})),
    "mapped": _mapped,
    "with its map": lambda data, name: _joined(_mapped(data, name), data),
}


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 40))]
)
def test_copies_stay_together_after_any_chain_of_operations(numbered, seed):
    chain = random.Random(seed).choices(list(OPERATIONS), k=4)
    data = numbered
    for step, operation in enumerate(chain):
        data = OPERATIONS[operation](data, f"step{step}")
    jaxdata.create("last", {"train": data})
    shares = [jaxdata.dataset("last", f"train[{part}]") for part in (":75%", "75%:")]
    for fit, held_out in (data.partition([0.75, 0.25], seed), shares):
        assert len(held_out) and not set(_numbers(fit)) & set(_numbers(held_out)), chain
        assert sorted(_numbers(fit) + _numbers(held_out)) == sorted(_numbers(data)), chain
        assert not len(held_out.shares_rows_with(fit)), chain
    wanted = [position for position, number in enumerate(_numbers(data)) if number < 10]
    assert data.shares_rows_with(numbered[:10]).tolist() == wanted, chain


SORTED = np.repeat(np.arange(10), 50)
NEARLY_SORTED = {
    "a corrected label": np.where(np.arange(500) == 7, 3, SORTED),
    "merged folders": np.r_[SORTED[:400], [0] * 50, [8] * 50],
    "a few rows appended": np.r_[SORTED, :10],
}


def _create(labels):
    return jaxdata.create("mine", {"train": (np.zeros((len(labels), 2, 2), "u1"), labels)})


@pytest.mark.parametrize("case", NEARLY_SORTED)
@pytest.mark.parametrize("share", ["train[:80%]", "train[80%:]"])
def test_a_share_of_nearly_sorted_rows_is_refused(case, share):
    _create(NEARLY_SORTED[case])
    for entry_point in (jaxdata.dataset, jaxdata.load):
        with pytest.raises(ValueError, match="nearly in the order of their classes.*partition"):
            entry_point("mine", share)
    assert len(jaxdata.dataset("mine", "train[:400]")) == 400


@pytest.mark.parametrize(("rows", "classes"), [(10, 2), (30, 10), (200, 100), (2000, 10)])
def test_a_share_of_rows_in_random_order_is_never_refused(rows, classes):
    _create(np.random.default_rng(rows).permutation(np.arange(rows) % classes))
    for percent in range(10, 100, 10):
        share = jaxdata.dataset("mine", f"train[:{percent}%]")
        assert share.index.tolist() == list(range(rows * percent // 100))


def test_mapping_a_part_of_a_split_asks_which_split_it_is(numbered):
    fit, held_out = numbered.partition([0.75, 0.25])
    with pytest.raises(ValueError, match="is a part of numbered train.*split='val'"):
        held_out.map(lambda batch: batch["image"], "codes")
    train = fit.map(lambda batch: batch["image"], "codes", split="train")
    val = held_out.map(lambda batch: batch["image"], "codes", split="val")
    assert val.stats.mean == train.stats.mean == pytest.approx(np.mean(_numbers(fit)) / 255)


def test_a_new_label_can_have_classes_of_its_own(toy):
    parity = toy.with_fields(label=toy.labels % 2, class_names=["even", "odd"])
    assert (parity.num_classes, parity.class_names) == (2, ("even", "odd"))
    with pytest.raises(ValueError, match="5 classes.*class_names="):
        toy.with_fields(label=toy.labels * 2)
    assert toy.with_fields(label=toy.labels * 2, class_names=list("012345678")).num_classes == 9


def test_joining_two_relabelled_views_says_what_to_do(toy):
    parts = [toy.select_classes(names, relabel=True) for names in (["a", "b"], ["c", "d"])]
    with pytest.raises(ValueError, match="Join the views first"):
        jaxdata.concatenate(parts)


def test_more_rows_than_the_limit_are_refused_at_once():
    images = np.broadcast_to(np.zeros((1, 1, 1), "u1"), (2**31, 1, 1))
    for call in (jaxdata.from_arrays, lambda each: jaxdata.create("huge", {"image": each})):
        with pytest.raises((ValueError, jaxdata.DataError), match="2,147,483,647"):
            call(images)
