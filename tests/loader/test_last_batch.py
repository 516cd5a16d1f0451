"""An evaluation's last batch holds only real rows, and a training loop's is filled."""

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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("split", "arguments", "is_padded"),
    [
        ("train", {}, True),
        ("all", {}, True),
        ("train[:90%]", {"shuffle": True}, True),
        ("train[:90%]", {"augment": [jaxdata.Flip()]}, True),
        ("train[:90%]", {"transform": [jaxdata.Mixup(1)]}, True),
        ("train[:90%]", {"sampler": jaxdata.Weighted("balanced")}, True),
        ("test", {"pad_remainder": True}, True),
        ("test", {"batch_size": (2, 8)}, True),
        ("train[90%:]", {}, False),
        ("train[90%:]", {"augment": [jaxdata.CenterCrop(4)]}, False),
        ("train", {"shuffle": False}, False),
        ("test", {"augment": [jaxdata.CenterCrop(4)]}, False),
    ],
)
def test_only_a_call_that_is_plainly_for_training_pads(toy_dir, split, arguments, is_padded):
    arguments = {"batch_size": 16, "residency": "store", "data_dir": toy_dir} | arguments
    loader = jaxdata.load("toy", split, **arguments)
    mask = np.asarray(loader.batch(len(loader) - 1)["mask"])
    real = len(loader.dataset) % 16
    assert (mask.sum(), mask.size) == (real, 16 if is_padded else real)


def test_a_fixed_shape_cannot_be_short(toy):
    with pytest.raises(ValueError, match="pad_remainder=False needs one batch axis"):
        jaxdata.load(toy, batch_size=(2, 8), pad_remainder=False)


@pytest.mark.parametrize("split", ["training", "train_set", "Train"])
def test_a_training_split_by_another_name_is_shuffled(arrays, split):
    data = jaxdata.create("named", {split: arrays})
    index = jaxdata.load(data, batch_size=104, residency="store").batch(0)["index"][:101].tolist()
    assert sorted(index) == list(range(101)) != index
