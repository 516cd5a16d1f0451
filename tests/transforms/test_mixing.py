"""Which fields Mixup and CutMix mix, with which rows, and in what box."""

import dataclasses

import jax
import numpy as np
import pytest

import jaxdata
from jaxdata import PK, CutMix, Mixup

BOTH = [Mixup, pytest.param(CutMix, marks=pytest.mark.slow)]


def first(data, *transform, **arguments):
    plain = {"batch_size": 8, "normalize": None, "residency": "host"}
    return jax.device_get(jaxdata.load(data, transform=transform, **plain | arguments).batch(0))


@pytest.fixture
def targets(arrays):
    rows = np.arange(8)
    fields = {
        "image": arrays["image"][:8],
        "label": rows,
        "coarse_label": rows // 2,
        "labels": np.eye(8, 5, dtype=np.uint8) + np.eye(8, 5, 2, np.uint8),
        "age": rows * np.float32(10),
        "site": rows % 3,
        "box": arrays["box"][:8],
    }
    return jaxdata.create("targets", {"train": fields})


@pytest.mark.slow
@pytest.mark.parametrize("mixing", BOTH)
def test_every_target_is_mixed_by_one_share_and_other_fields_leave(targets, mixing):
    rows = targets.read()
    batch = first(targets, mixing(9), shuffle=False)
    assert set(batch) == {"image", "label", "coarse_label", "labels", "index", "mask"}
    step = mixing(9, fields={"site": 3}, keep="box")
    batch |= first(targets, step, shuffle=False)
    batch["age"] = first(targets, mixing(9, fields="age"), shuffle=False)["age"]
    share = batch["label"][0, 0]
    assert 0.05 < share < 0.95
    plain = {
        "label": np.eye(8),
        "coarse_label": np.eye(4)[rows["coarse_label"]],
        "labels": rows["labels"],
        "age": rows["age"],
        "site": np.eye(3)[rows["site"]],
    }
    for name, values in plain.items():
        expected = share * values + (1 - share) * np.roll(values, 1, 0)
        np.testing.assert_allclose(batch[name], expected, atol=1e-4, err_msg=name)
    assert np.array_equal(batch["box"], rows["box"])


def test_a_field_that_is_not_there_is_named(targets):
    with pytest.raises(ValueError, match="Did you mean 'age'"):
        first(targets, Mixup(1, fields="ages"))


@pytest.mark.slow
@pytest.mark.parametrize("mixing", BOTH)
def test_partners_are_of_another_class_under_pk_and_never_filler(toy, mixing):
    label = first(toy, mixing(9), sampler=PK(2, 4))["label"]
    assert ((label > 0).sum(1) == 2).all()
    sampler = [[0, 1, -1, 3, 4, 5, -1, -1]]
    mixed, plain = first(toy, mixing(9), sampler=sampler), first(toy, sampler=sampler)
    assert np.flatnonzero((mixed["image"] != plain["image"]).any((1, 2, 3))).tolist() == [1, 4, 5]
    np.testing.assert_allclose(mixed["label"][[0, 3]], np.eye(5)[plain["label"][[0, 3]]], atol=1e-6)


def test_cutmix_takes_twice_the_whole_pixels_of_half_a_side():
    """In torchvision the box reaches int(r * side) each way from its centre, r = √(1 − λ) / 2."""
    height, width = 21, 33
    images = np.stack([np.zeros((height, width, 1), np.uint8), np.ones((height, width, 1), "u1")])
    batch = {"image": images, "label": np.arange(2)}
    keys = jax.random.split(jax.random.key(0), 300)
    cut = jax.jit(jax.vmap(lambda key: CutMix(1, 2)(key, batch)))(keys)
    shares = jax.jit(jax.vmap(lambda key: Mixup(1, 2)(key, batch)["label"][0, 0]))(keys)  # One λ.
    uncut = 0
    for box, label, share in zip(
        *jax.device_get((cut["image"], cut["label"], shares)), strict=True
    ):
        rows, columns = box[0, ..., 0].any(1), box[0, ..., 0].any(0)
        assert label[0, 1] == pytest.approx(box[0].mean(), abs=1e-6)
        if rows.any() and not (rows[[0, -1]].any() or columns[[0, -1]].any()):
            reach = 0.5 * np.sqrt(1 - share)
            assert (rows.sum(), columns.sum()) == (2 * int(reach * height), 2 * int(reach * width))
            uncut += 1
    assert uncut > 20


@pytest.mark.slow
def test_a_segmentation_is_mixed_as_classes(toy):
    data = toy.with_fields(regions=(toy.read()["image"][..., 0] > 99) * np.int32(7))
    with pytest.raises(ValueError, match=r"fields=\{'regions': count\}"):
        first(data, Mixup(9, fields="regions"))
    step = dataclasses.replace(Mixup(1, fields={"regions": 8}), alpha=9)
    regions = first(data, step)["regions"]
    assert regions.shape == (8, 6, 7, 8) and not regions[..., 1:7].any()
    np.testing.assert_allclose(regions.sum(-1), 1, atol=1e-6)
    pasted = first(data, CutMix(9, fields="regions"))
    assert np.array_equal(pasted["regions"], (pasted["image"][..., 0] > 99) * 7)


@pytest.mark.slow
def test_choices_between_mixing_steps(toy):
    scheduled = jaxdata.Maybe(0.5, lambda key, batch, epoch: Mixup(1.0 + epoch)(key, batch))
    assert set(first(toy, scheduled)) == {"image", "label", "index", "mask"}
    with pytest.raises(ValueError, match="names the field 'weight', and another"):
        first(toy, jaxdata.OneOf(Mixup(1, fields="weight"), CutMix(1)))
