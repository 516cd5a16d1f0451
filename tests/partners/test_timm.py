"""The manual's table for timm's `rand-m9-mstd0.5-inc1`, against timm itself."""

import random

import jax
import numpy as np
import pytest
from helpers import ROOT
from page import blocks
from PIL import Image

import jaxdata

pytestmark = pytest.mark.partners


@pytest.fixture(scope="module")
def manual():
    (code,) = (
        text for _, text in blocks(ROOT / "docs/augmenting.md", "python") if "table =" in text
    )
    exec(code, names := {})
    return names


def _timms(magnitude):
    from timm.data.auto_augment import rand_augment_transform

    settings = {"img_mean": (128, 128, 128), "interpolation": Image.Resampling.BICUBIC}
    return rand_augment_transform(f"rand-m{magnitude}-inc1", settings)


def _plain(name):
    name = getattr(name, "__name__", name).lower().replace("_", "")
    return name.removesuffix("increasing").removesuffix("rel").removesuffix("share")


def _distinct(images):
    return np.array(list({each.tobytes(): each for each in np.asarray(images)}.values()), int)


def test_it_has_timms_operations_and_chances(manual):
    theirs, ours = _timms(9), manual["policy"]
    assert sorted(map(_plain, manual["table"])) == sorted(_plain(op.name) for op in theirs.ops)
    assert (ours.num_ops, {ours.p}) == (theirs.num_layers, {op.prob for op in theirs.ops})


@pytest.mark.parametrize("magnitude", [5, 9])
def test_each_operation_gives_timms_pixels(manual, magnitude):
    """At a side of 200, translations come to whole pixels."""
    small = np.random.default_rng(0).integers(10, 240, (25, 25, 3), np.uint8)
    picture = Image.fromarray(small).resize((200, 200))
    keys = jax.random.split(jax.random.key(0), 8)
    random.seed(0)
    for op in _timms(magnitude).ops:
        op.prob = 1
        table = {
            name: each for name, each in manual["table"].items() if _plain(name) == _plain(op.name)
        }
        policy = jaxdata.RandAugment(1, magnitude, 11, "bicubic", 128, table=table)
        ours = _distinct(jax.vmap(policy, (0, None))(keys, np.asarray(picture)))
        theirs = _distinct([op(picture) for _ in range(12)])
        assert len(ours) == len(theirs), op.name  # One direction, or two.
        for each in theirs:
            assert (np.abs(ours - each) <= 2).mean((1, 2, 3)).max() > 0.99, op.name
