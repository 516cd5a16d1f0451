import random

import fuzz
import pytest

EDGES = [
    b"\0",
    b"\1",
    b"\xff",
    b"\xff\xff\xff\x7f",
    b"\xff" * 8,
    b"-1",
    b"9" * 20,
    b"\n",
    b"1e999",
    b"[]",
    b'"',
]


@pytest.mark.slow
@pytest.mark.parametrize("target", fuzz.TARGETS)
def test_mutated_input_gives_a_value_or_a_clear_error(target, tmp_path):
    rng, seeds = random.Random(0), fuzz.seeds(target, tmp_path)
    for seed in seeds:
        assert fuzz.TARGETS[target](seed) is not None
    for _ in range(400 if target in ("arrow", "webdataset", "tfrecord") else 1500):
        data = bytearray(rng.choice(seeds))
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data) + 1)
            piece = rng.choice([rng.randbytes(1), b"", rng.choice(EDGES)])
            data[at : at + rng.choice([len(piece), len(piece), 0, 1, 8])] = piece
        fuzz.check(target, data)
