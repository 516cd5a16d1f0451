"""Copies that earlier releases stored are still found by their digests and marks."""

import dataclasses

import pytest
import writers as w
from helpers import snapshot

import jaxdata
from jaxdata import Edition
from jaxdata._prepare import store_keys

NAMED = Edition("npz", name="é", files={"train": "train.npz"})
WITH_LATER_FIELDS = Edition("images", fit="crop", upright=False, reordered="me")


@pytest.mark.parametrize(
    ("editions", "digest"),  # As commit daa14e1 stored them.
    [
        ([Edition("npz")], "22b7c695beccca9489343a9c"),
        ([NAMED, WITH_LATER_FIELDS], "0030ebbee269d3d8459124a0"),
    ],
)
def test_a_registered_specs_digest(editions, digest):
    spec = jaxdata.DatasetSpec(
        name="s", image_shape=(8, 8, 1), classes=["a", "b"], splits={"train": 3}, editions=editions
    )
    assert store_keys.marks_of(dataclasses.replace(spec, registered=True)) == (digest,)


def test_copies_with_the_second_mark_are_used_and_not_converted_again(src, store, monkeypatch):
    w.idx(src, *w.rows(6, (28, 28, 1), 10))
    with monkeypatch.context() as patch:
        patch.setattr(store_keys, "BUILT_IN_MARKS", ("catalog",))
        stored = jaxdata.dataset("mnist", source=src)
        jaxdata.dataset("fashion_sample", "test")
    before = snapshot(store)
    assert jaxdata.dataset("mnist", source=src).fingerprint == stored.fingerprint
    assert jaxdata.dataset("fashion_sample", "test").official
    assert snapshot(store) == before
