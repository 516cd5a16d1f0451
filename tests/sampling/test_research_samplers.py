"""`Poisson`, `Repeated`, and samplers that are functions of the epoch."""

import json

import jax
import numpy as np
import pytest
import scipy.stats
from helpers import assert_same, joined

import jaxdata
from jaxdata import Mixup, Poisson, Repeated, Translate, Weighted
from jaxdata._sampling.base import Request


def _poisson_steps(rows, rate, steps):
    batch = Poisson(rate).batch_size(rows)
    order, tables, _ = Poisson(rate).schedule(Request(rows, batch, False, False, None))
    positions, mask = order.at(tables, order.locate(3, np.arange(steps)[:, None], np.arange(batch)))
    joined = np.zeros((steps, rows), int)
    np.add.at(joined, (np.nonzero(mask)[0], positions[mask]), 1)
    return joined


def test_poisson_rows_join_independently():
    chosen = _poisson_steps(4, 0.3, 20_000)
    patterns = np.bincount(chosen @ 2 ** np.arange(4), minlength=16)
    sizes = np.bitwise_count(np.arange(16))
    assert scipy.stats.chisquare(patterns, 20_000 * 0.3**sizes * 0.7 ** (4 - sizes)).pvalue > 1e-3
    chosen = _poisson_steps(500, 0.05, 4000)
    assert chosen.max() == 1 and chosen.sum(1).var() == pytest.approx(500 * 0.05 * 0.95, rel=0.1)
    for later in (1, 20):  # The next step, and the same step of the next epoch.
        assert (chosen[later:] & chosen[:-later]).mean() == pytest.approx(0.05**2, rel=0.1)
    assert _poisson_steps(5, 1, 3).all()


@pytest.mark.parametrize(
    ("rows", "rate"), [(60_000, 256 / 60_000), (1_281_167, 0.01), (10**6, 1e-6)]
)
def test_poisson_overflows_with_a_chance_below_two_to_the_minus_64(rows, rate):
    batch = Poisson(rate).batch_size(rows)
    assert (
        scipy.stats.binom.sf(batch, rows, rate)
        < 2.0**-64
        <= scipy.stats.binom.sf(batch - 32, rows, rate)
    )


@pytest.mark.parametrize("sampler", [Poisson(0.1), Repeated(3)], ids=repr)
@pytest.mark.slow
def test_the_host_and_the_devices_agree(toy, sampler):
    chosen = {"sampler": sampler, "seed": 0, "normalize": "unit"}
    device, host = (jaxdata.load(toy, **chosen, residency=each) for each in ("device", "host"))
    assert_same(joined(device.stream(0, 12)), joined(host.stream(0, 12)))
    if isinstance(sampler, Poisson):
        assert len(device) == 10 and len(device.batch(0)["mask"]) == 64
        with pytest.raises(ValueError, match="could overflow batch_size=32.*pass 64 or more"):
            jaxdata.load(toy, **chosen, batch_size=32)


@pytest.mark.slow
def test_repeated_rows_have_their_own_draws_and_are_mixed_with_other_images(toy):
    rows = toy.with_fields(row=np.arange(101))
    arguments = {"batch_size": 16, "sampler": Repeated(3), "augment": [Translate(2)]}
    loader = jaxdata.load(rows, **arguments)
    first, second = (joined(loader.epoch(n)) for n in (0, 1))
    assert sorted(np.unique(first["index"][first["mask"]], return_counts=True)[1]) == [2] + [3] * 33
    assert len(np.unique(first["image"][:99], axis=0)) > 90
    assert set(first["index"]) != set(second["index"])
    mixed = joined(jaxdata.load(rows, transform=[Mixup(100, fields={"row": 101})], **arguments))
    assert ((mixed["row"][:96] > 0).sum(1) == 2).all()


def _growing(epoch):
    return np.arange(20 + 15 * epoch)[::-1]


@pytest.mark.parametrize("residency", ["device", "sharded", "host", "store"])
@pytest.mark.slow
def test_a_function_gives_each_epoch_its_own_rows_and_length(toy, arrays, residency):
    def stamp(key, batch, epoch, step):
        return batch | {"when": jax.numpy.tile(jax.numpy.stack([epoch, step]), (16, 1))}

    loader = jaxdata.load(
        toy,
        batch_size=16,
        sampler=_growing,
        pad_remainder=True,
        transform=[stamp],
        normalize=None,
        residency=residency,
    )
    epochs = [joined(loader) for _ in range(3)]
    for number, rows in enumerate(epochs):
        np.testing.assert_array_equal(rows["index"][rows["mask"]], _growing(number))
        np.testing.assert_array_equal(rows["image"], arrays["image"][rows["index"]])
    everything = joined(epochs)
    assert everything["when"][::16].tolist() == [
        [e, s] for s, e in enumerate([0, 0, 1, 1, 1, 2, 2, 2, 2])
    ]
    assert (loader.steps_of(2), len(loader)) == (range(5, 9), 4)
    assert_same(joined(loader.stream(0, 9)), everything)
    if residency in ("device", "sharded"):
        scanned = jax.jit(lambda data: jax.lax.map(data.batch, np.arange(10)))(
            loader.on_device(epochs=3)
        )
        assert not scanned["mask"][9].any()
        assert_same(
            joined({n: each[s] for n, each in scanned.items()} for s in range(9)), everything
        )


@pytest.mark.slow
def test_a_functions_weights_draw_as_weighted_does(toy):
    def weights(epoch):
        return np.arange(101.0) ** epoch

    loader = jaxdata.load(toy, batch_size=16, sampler=weights, seed=4)
    rows, wanted = (
        joined(each.epoch(2))
        for each in (loader, jaxdata.load(toy, batch_size=16, sampler=Weighted(weights(2)), seed=4))
    )
    np.testing.assert_array_equal(rows["index"][rows["mask"]], wanted["index"][wanted["mask"]])
    with pytest.raises(ValueError, match="Pass the seed to load"):
        loader.on_device(epochs=1).batch(0, seed=5)
    with pytest.raises(ValueError, match=r"on_device\(epochs=10\)"):
        loader.on_device()


@pytest.mark.parametrize("stop", [7, 10, 11])
def test_pruning_by_scores_resumes_and_is_never_asked_early(toy, stop):
    def start(scores):
        def hardest(epoch):
            asked.append(epoch)
            return np.flatnonzero(scores)

        return jaxdata.load(toy, batch_size=16, sampler=hardest, shuffle=True, residency="host")

    def train(loader, batches, scores):
        for step, batch in zip(range(batches.get_state()["step"], 99), batches, strict=False):
            yield batch
            if step in (6, 9):  # The ends of the first two epochs.
                scores[scores.nonzero()[0][::-1][: 60 if step == 6 else 12]] = 0

    asked, scores = [], np.ones(101)
    loader = start(scores)
    wanted = list(train(loader, loader.stream(stop=14), scores))
    assert asked == [0, 1, 2, 3] and joined(wanted)["mask"].sum() == 101 + 41 + 29 + 29

    scores = np.ones(101)
    loader = start(scores)
    list(train(loader, first := loader.stream(stop=stop), scores))
    state = json.loads(json.dumps(first.get_state()))
    loader = start(scores)
    (rest := loader.stream(stop=14)).set_state(state)
    assert_same(joined(train(loader, rest, scores)), joined(wanted[stop:]))
    if stop == 11:
        with pytest.raises(ValueError, match=r"sampler\(2\) has given other rows"):
            start(np.ones(101)).stream().set_state(state)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ([], "one or more positions"),
        ([101], "out of range"),
        (np.ones(101, int), "cast them to floats"),
        (np.ones(5), "a float weight for each of 101"),
        (np.ones(101, bool), "np.flatnonzero"),
    ],
)
def test_a_functions_wrong_result_is_refused_by_load(toy, result, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jaxdata.load(toy, sampler=lambda epoch: result)
