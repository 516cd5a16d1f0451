"""An epoch's last batch holds only real rows, unless filler is asked for."""

import random
import re

import jax
import numpy as np
import pytest
from helpers import assert_same, joined

import jaxdata


@pytest.mark.parametrize("residency", ["device", "sharded", "host", "store"])
def test_an_evaluation_is_exact_without_the_mask(toy_dir, arrays, residency):
    loader = jaxdata.load(
        "toy", "test", batch_size=16, normalize=None, residency=residency, data_dir=toy_dir
    )
    batches = list(loader)
    assert [len(batch["label"]) for batch in batches] == [16, 14] and len(loader) == 2
    expected = {name: values[:30][::-1] for name, values in arrays.items()}
    expected |= {"index": np.arange(30, dtype=np.int32), "mask": np.ones(30, bool)}
    assert_same(joined(batches), expected)
    assert batches[1]["image"].is_fully_replicated
    assert len(batches[1]["image"].devices()) == 8
    assert_same(loader.batch(3), batches[1])


def test_a_short_batch_that_divides_stays_sharded(toy):
    loader = jaxdata.load(toy[:24], batch_size=16)
    last = loader.batch(1)["image"]
    assert len(last) == 8 and last.sharding == loader.sharding


@pytest.mark.slow
def test_the_short_batch_is_the_padded_ones_real_rows(toy):
    steps = {"batch_size": 16, "augment": [jaxdata.Flip()], "transform": [jaxdata.Mixup(1)]}
    short, padded = (jaxdata.load(toy, pad_remainder=pad, **steps) for pad in (False, True))
    batch = jax.device_get(padded.batch(6))
    assert batch["mask"].tolist() == [True] * 5 + [False] * 11
    assert_same(short.batch(6), {name: values[:5] for name, values in batch.items()})
    assert short.on_device().batch(6)["mask"].tolist() == batch["mask"].tolist()


def _channels_first(key, batch):
    return batch | {"image": batch["image"].transpose(0, 3, 1, 2)}


AUGMENTATIONS = [
    {},
    {"augment": [jaxdata.Flip()]},
    {"augment": [jaxdata.CenterCrop(4)]},
    {"transform": [_channels_first]},
    {"transform": [jaxdata.Mixup(1)]},
]
VIEWS = [
    lambda data: data,
    lambda data: data[::-2],
    lambda data: data.partition([0.7, 0.3])[0],
    lambda data: data.select_classes(np.unique(data.labels)[:2].tolist()),
    lambda data: jaxdata.concatenate([data[:3], data[5:]]),
    lambda data: jaxdata.from_arrays(data.read()["image"], data.labels),
]


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 30))]
)
def test_a_default_loop_gives_each_row_exactly_once(toy_dir, seed):
    pick = random.Random(seed).choice
    split = pick(["train", "test", "all", "train[:90%]", "train[90%:]"])
    data = jaxdata.concatenate([jaxdata.dataset("toy", split, data_dir=toy_dir)], fields=["label"])
    data = pick(VIEWS)(data)
    devices = pick([1, 2, 4, 8])
    arguments = pick(AUGMENTATIONS) | {
        "batch_size": devices * pick([1, 3, 5, 32]),
        "sharding": jax.sharding.Mesh(jax.devices()[:devices], ("data",)),
        "residency": pick(["device", "sharded", "host", "store"]),
        "normalize": "unit",
    }
    order = pick([{}, {}, {"shuffle": True}, {"shuffle": False}, {"sampler": "blocks"}, None])
    if order is None:
        order = {"sampler": lambda epoch: np.roll(np.arange(len(data)), epoch)}
    loader = jaxdata.load(data, **arguments, **order)
    for _ in range(2):
        rows = joined(loader)
        assert sorted(rows["index"]) == sorted(data.index) and rows["mask"].all()
        assert {len(values) for values in rows.values()} == {len(data)}


@pytest.mark.parametrize(
    ("arguments", "size"),
    [
        ({}, 5),
        ({"sampler": jaxdata.Weighted("balanced")}, 5),
        ({"pad_remainder": True}, 16),
        ({"batch_size": (2, 8)}, 16),
        ({"batch_size": (8, 2), "sharding": "pmap"}, 16),
        ({"sampler": np.r_[:101, [-1] * 11].reshape(7, 16)}, 16),
    ],
)
def test_only_what_needs_a_fixed_shape_pads(toy, arguments, size):
    loader = jaxdata.load(toy, **{"batch_size": 16, "residency": "store"} | arguments)
    mask = np.asarray(loader.batch(6)["mask"])
    assert (mask.sum(), mask.size) == (5, size)


def test_a_stream_can_be_padded_alone(toy):
    loader = jaxdata.load(toy, batch_size=16)
    padded = jaxdata.load(toy, batch_size=16, pad_remainder=True)
    assert_same(joined(loader.stream(5, 8, pad_remainder=True)), joined(padded.stream(5, 8)))


@pytest.mark.parametrize(
    ("rows", "arguments", "warns"),
    [
        (101, {}, True),
        (98, {}, False),  # Each device gets the two rows that it always does.
        (88, {}, False),
        (101, {"shuffle": False}, False),
        (101, {"drop_remainder": True}, False),
    ],
)
def test_a_large_replicated_batch_is_warned_of(toy, recwarn, rows, arguments, warns):
    jaxdata.load(toy[:rows], batch_size=16, residency="store", **arguments)
    pattern = "5 rows.*memory.*drop_remainder=True or pad_remainder=True"
    assert any(re.search(pattern, str(each.message)) for each in recwarn) == warns


def test_a_fixed_shape_cannot_be_short(toy):
    with pytest.raises(ValueError, match="pad_remainder=False needs one batch axis"):
        jaxdata.load(toy, batch_size=(2, 8), pad_remainder=False)


@pytest.mark.parametrize("split", ["training", "train_set", "Train"])
def test_a_training_split_by_another_name_is_shuffled(arrays, split):
    data = jaxdata.create("named", {split: arrays})
    index = jaxdata.load(data, batch_size=104, residency="store").batch(0)["index"][:101].tolist()
    assert sorted(index) == list(range(101)) != index
