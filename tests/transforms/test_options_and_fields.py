"""Chances, crops, turns and stacks, and steps that return fields. NumPy is the oracle."""

import jax
import numpy as np
import pytest
import scipy.stats

import jaxdata
from jaxdata import CutMix, Flip, Maybe, Mixup, OneOf, QuarterTurn, RandomCrop, Stack, Views

KEYS = jax.random.split(jax.random.key(0), 2000)
IMAGE = np.arange(1, 31, dtype=np.uint8).reshape(5, 6, 1)
SQUARES = np.random.default_rng(0).integers(0, 256, (64, 5, 5, 3), np.uint8)


def _results(step, image=IMAGE):
    return jax.device_get(jax.jit(jax.vmap(step, (0, None)))(KEYS, image))


def _counts(step, candidates):
    """How often each candidate is the result. No other may be."""
    hits = (_results(step)[:, None] == np.array(candidates)).all((2, 3, 4))
    assert (hits.sum(1) == 1).all()
    return hits.sum(0)


def _batch(**arguments):
    data = jaxdata.from_arrays(SQUARES, np.arange(64) % 10)
    return jax.device_get(
        jaxdata.load(data, batch_size=64, shuffle=False, normalize=None, **arguments).batch(0)
    )


@pytest.mark.parametrize(("p", "vertical"), [(0, False), (0.2, True), (0.9, False), (1, True)])
def test_a_flip_has_its_chance_and_its_axis(p, vertical):
    counts = _counts(Flip(p, vertical=vertical), [IMAGE, np.flip(IMAGE, 0 if vertical else 1)])
    assert scipy.stats.binomtest(counts[1], 2000, p).pvalue > 1e-3


def test_one_of_follows_its_weights():
    step = OneOf(Flip(1), Flip(1, vertical=True), [], weights=[3, 0, 1])
    counts = _counts(step, [IMAGE[:, ::-1], IMAGE[::-1], IMAGE])
    assert counts[1] == 0 and scipy.stats.binomtest(counts[0], 2000, 0.75).pvalue > 1e-3
    with pytest.raises(ValueError, match="one number for each of 2 augm"):
        OneOf(Flip(), [], weights=[1])


@pytest.mark.parametrize(
    ("step", "margins", "options"),
    [
        (RandomCrop(3), 0, {}),
        (RandomCrop((5, 6), padding=1), 1, {}),
        (RandomCrop((4, 7), (1, 0), padding_mode="edge"), [(0, 0), (1, 1)], {"mode": "edge"}),
        (RandomCrop(6, pad_if_needed=True, fill=99), [(1, 1), (0, 0)], {"constant_values": 99}),
    ],
)
def test_a_random_crop_is_any_window_of_the_padded_image(step, margins, options):
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(IMAGE[..., 0], margins, **options), step.size
    )
    assert scipy.stats.chisquare(_counts(step, windows.reshape(-1, *step.size, 1))).pvalue > 1e-3


def test_what_cannot_be_done_names_its_argument():
    with pytest.raises(ValueError, match="pad_if_needed=True"):
        RandomCrop(6)(KEYS[0], IMAGE)
    with pytest.raises(ValueError, match="needs square images"):
        QuarterTurn()(KEYS[0], IMAGE)
    with pytest.raises(ValueError, match="always antialiases"):
        jaxdata.Resize(4, antialias=False)
    assert jaxdata.Resize(4, antialias=True) == jaxdata.Resize(4)


def test_stacked_turns_are_independent_and_their_field_tells_them():
    batch = _batch(augment=[Stack(3, QuarterTurn("turns"))])
    assert batch["image"].shape == (64, 3, 5, 5, 3)
    for row, copy in np.ndindex(64, 3):
        np.testing.assert_array_equal(
            batch["image"][row, copy], np.rot90(SQUARES[row], batch["turns"][row, copy])
        )
    assert len(np.unique(batch["turns"][:, :2], axis=0)) >= 14


def _brighten(key, image):
    amount = jax.random.randint(key, (), 1, 9)
    return image + amount.astype("u1"), {"added": amount}


@pytest.mark.slow
def test_a_users_field_is_zero_where_its_step_was_skipped_and_kept_for_each_view():
    batch = _batch(augment=[Views(b=[Maybe(0.5, _brighten)], a=[])])
    assert 10 < (batch["added"]["b"] == 0).sum() < 54 and list(batch["added"]) == ["b"]
    added = batch["added"]["b"].astype("u1").reshape(-1, 1, 1, 1)
    np.testing.assert_array_equal(batch["image"]["b"], SQUARES + added)


@pytest.mark.parametrize(
    ("augment", "message"),
    [
        ([_brighten, _brighten], "Two augmentations give the field 'added'"),
        ([QuarterTurn("mask")], "which the batch has already"),
        ([Maybe(0.5, QuarterTurn("label"))], "cannot replace label"),
        ([Stack(2), Flip()], r"inside jaxdata\.Stack"),
    ],
)
def test_fields_and_stacks_that_are_unclear_are_refused(augment, message):
    with pytest.raises(ValueError, match=message):
        _batch(augment=augment)


@pytest.mark.parametrize("make", [lambda **k: Mixup(1, **k), lambda **k: Maybe(0, CutMix(1, **k))])
@pytest.mark.slow
def test_label_smoothing_spreads_its_share(make):
    plain, smooth = (_batch(transform=[make(label_smoothing=share)]) for share in (0, 0.1))
    np.testing.assert_allclose(smooth["label"], 0.9 * plain["label"] + 0.01, atol=1e-6)
    np.testing.assert_array_equal(smooth["image"], plain["image"])
