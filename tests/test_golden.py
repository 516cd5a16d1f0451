"""What released versions gave, which every later one must give too. Never regenerate these.

`released/` holds a store and an iterator state as each release wrote them. A release with a new
format adds a folder.
"""

import hashlib
import json
import shutil

import numpy as np
import pytest
from helpers import ROOT, joined, snapshot

import jaxdata
from jaxdata._cli import main

AUGMENT = [jaxdata.Flip(), jaxdata.Translate(2), jaxdata.Translate(1, "reflect"), jaxdata.Cutout(3)]


def digest(batches):
    fields = joined(batches)
    return hashlib.sha256(b"".join(fields[name].tobytes() for name in sorted(fields))).hexdigest()[
        :16
    ]


def _stream(**arguments):
    loader = jaxdata.load(
        "fashion_sample", **{"batch_size": 16, "seed": 7, "normalize": None} | arguments
    )
    return digest(map(loader.batch, (0, 124, 125, 10**9)))


def _view(view):
    return view.index[:4].tolist(), view.fingerprint[:16]


CASES = {
    "order": lambda: jaxdata.load("fashion_sample", batch_size=8).batch(0)["index"].tolist(),
    "stream": _stream,
    "augment": lambda: _stream(augment=AUGMENT),
    "dequantize": lambda: _stream(normalize="dequantize"),
    "weighted": lambda: _stream(sampler=jaxdata.Weighted(np.arange(2000))),
    "balanced": lambda: _stream(sampler=jaxdata.Weighted("balanced", 1001)),
    "pk": lambda: _stream(sampler=jaxdata.PK(4, 4)),
    "fingerprint": lambda: jaxdata.dataset("fashion_sample").fingerprint[:16],
    "per_class": lambda: _view(jaxdata.dataset("fashion_sample").per_class(3, seed=7)),
    "partition": lambda: _view(
        jaxdata.dataset("fashion_sample").partition([0.99, 0.01], seed=7)[1]
    ),
}
GOLDEN = {}


@pytest.mark.parametrize("case", CASES)
def test_pinned_draws(case):
    assert CASES[case]() == GOLDEN[case]


@pytest.mark.parametrize("release", ["0.1"])
@pytest.mark.parametrize("residency", ["device", "host", "store"])
def test_what_a_release_stored_opens_whole(release, residency, store):
    folder = ROOT / "tests/released" / release
    saved, before = (
        json.loads((folder / "state.json").read_text()),
        snapshot(shutil.copytree(folder / "store", store)),
    )
    loader = jaxdata.load(
        "mine",
        "all",
        batch_size=8,
        seed=3,
        normalize=None,
        augment=AUGMENT[:2],
        residency=residency,
    )
    with loader.stream(0, 9) as steps:
        steps.set_state(saved["state"])
        assert digest(steps) == saved["digest"]
    assert loader.dataset.class_names == ("a", "b", "é")
    assert loader.dataset.stats.std.tolist() == saved["std"]
    iter(
        jaxdata.load(
            "mine",
            batch_size=8,
            sampler=jaxdata.Weighted("balanced"),
            transform=[jaxdata.Mixup(0.2)],
        )
    ).set_state(saved["other_state"])
    assert digest([jaxdata.dataset("cifar100", "test").read()]) == saved["cifar100"]
    assert main(["verify"]) == 0 and snapshot(store) == before
