"""Fuzz targets for our own parsers. Each must give a value or a clear error, and nothing else.

`test_fuzz.py` runs them on seeded mutations. For coverage-guided fuzzing, install atheris and run

    python tests/support/fuzz.py TARGET -max_total_time=60 -rss_limit_mb=1500 -timeout=10
"""

import contextlib
import functools
import io
import json
import pickle
import sys
import tempfile
from pathlib import Path

if __name__ == "__main__":
    import atheris

    instrumented = atheris.instrument_imports(include=["jaxdata", "pickletools"])
else:
    instrumented = contextlib.nullcontext()

import containers as c
import numpy as np
import writers as w

with instrumented:
    import jaxdata
    from jaxdata._dataset import splits
    from jaxdata._discovery import shards, tables
    from jaxdata._files.file import File
    from jaxdata._files.scan import Entry
    from jaxdata._formats import FORMATS, base, idx, tf_examples
    from jaxdata._pictures.decoders import Decoders
    from jaxdata._prepare.numbering import Numbering
    from jaxdata._prepare.table_reader import Portion, TableReader
    from jaxdata._roles.hints import Hints
    from jaxdata._store import manifest


def _file(data):
    return File("fuzz", len(data), lambda: io.BytesIO(data))


def _idx(data):
    with idx.open_idx(_file(data)) as array:
        return array.read()


def _format(name, data, shape=None):
    spec = jaxdata.DatasetSpec(name="fuzz", splits={}, editions=[], image_shape=shape)
    reader = TableReader(spec, Numbering())
    opened = FORMATS[name].open([_file(data)], base.Part(("fuzz",)), base.RecordLayout(shape))
    with opened as table, Decoders() as decoders:
        portion = Portion(table, jaxdata.Edition(name, planar=True, image_dtype=None), "train")
        return [block["image"].shape for block in reader.blocks(portion, decoders)]


def _example(data):
    tf_examples.parse("fuzz", data)
    return _format(
        "tfrecord", c.framed(data)
    )  # With its CRCs, which would stop nearly every input.


def _webdataset(data):
    entry = Entry.of(_file(data), ("00.tar",), "")
    shards.is_webdataset(entry, (entry,))
    return _format("webdataset", data)


def _label_table(data):
    table, *images = (
        Entry.of(_file(data), (name,), "") for name in ("labels.csv", "1.png", "b.png")
    )
    return tables.read_tables(table, tables.ImageIndex(images), Hints())


def _manifest(data):
    with contextlib.suppress(ValueError, TypeError, AttributeError, RecursionError):
        body = json.loads(data)  # Sealed again, or the checksum would stop nearly every input.
        data = manifest.seal({key: value for key, value in body.items() if key != "checksum"})
    with manifest.unseal(data, "fuzz", "") as body:
        return manifest.Manifest.from_json(body, body["folder"][:24])


def _split(data):
    try:
        return [
            term.rows(1000).indices(1000) for term in splits.parse(data.decode("utf-8", "replace"))
        ]
    except ValueError as error:
        assert str(error).startswith("split ")
        raise jaxdata.DataError from error


TARGETS = {
    "idx": _idx,
    "t7": functools.partial(_format, "torch7"),
    "cifar": functools.partial(_format, "cifar_binary"),
    "pickle": functools.partial(_format, "pickle"),
    "csv": functools.partial(_format, "csv"),
    "npz": functools.partial(_format, "npz"),
    "stl": functools.partial(_format, "stl_binary", shape=(2, 2, 3)),
    "tfrecord": functools.partial(_format, "tfrecord"),
    "example": _example,
    "tfds": lambda data: shards.describe_tfds({"dataset_info.json": _file(data)}),
    "arrow": functools.partial(_format, "arrow"),
    "webdataset": _webdataset,
    "labels": _label_table,
    "manifest": _manifest,
    "split": _split,
}


def seeds(target, folder):
    """Small valid inputs."""
    rows, path = w.rows(2, (2, 2, 3), 10), folder / "seed"
    if target == "manifest":
        jaxdata.create(
            "seed", {"train": {"image": rows[0], "label": rows[1]}}, data_dir=folder / "store"
        )
        return [next(folder.glob("store/seed/train/*.json")).read_bytes()]
    image = w.png(rows[0][0])
    example = c.example({"image": image, "label": 300, "weight": 0.5})
    return {
        "stl": lambda: [bytes(24)],
        "tfrecord": lambda: [c.framed(example, example)],
        "example": lambda: [example],
        "tfds": lambda: [b'{"name": "a", "splits": [{"name": "train", "shardLengths": ["1", 2]}]}'],
        "arrow": lambda: [c.arrow(path, [image] * 3, [0, 1, 1], "ab").read_bytes()],
        "webdataset": lambda: [
            w.archive(path, {"a.png": image, key: label}).read_bytes()[:2560]
            for key, label in (("a.cls", b"1"), ("a.json", b'{"label": 1}'))
        ],
        "idx": lambda: [w.idx_bytes(rows[0]), w.idx_bytes(np.ones(3))],
        "t7": lambda: [
            w.t7_batch(path, *rows, **how).read_bytes()
            for how in ({}, {"ascii": True}, {"long": "i"})
        ],
        "cifar": lambda: [bytes(3074)],
        "pickle": lambda: (
            [
                w.pickled(path, *rows, protocol, n=np.int64(1)).read_bytes()
                for protocol in (0, 2, 3, 5)
            ]
            + [pickle.dumps((rows[0][..., 0] / 256, rows[1]), 2)]
        ),
        "csv": lambda: [
            b"title\nlabel" + b",a" * 9 + b"\n7" + b",20" * 9,
            b'"1"' + b";2,0" * 9 + b"\r\n",
        ],
        "npz": lambda: [w.npz(path, data=w.planar(rows[0]), labels=rows[1]).read_bytes()],
        "labels": lambda: [
            b'Pets\nid,label,w\n1,"a",2\nb,c,3\n',
            b"1.png\ta\t1\t2\r\nb.png\tc\t3\t4",
        ],
        "split": lambda: [b"train[:90%]+test[-5:1_000]", b"all[2.5%:]"],
    }[target]()


def check(target, data):
    with contextlib.suppress(jaxdata.DataError):
        TARGETS[target](bytes(data))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        corpus = Path(scratch, "corpus")
        for number, seed in enumerate(seeds(sys.argv[1], Path(scratch))):
            w.save(corpus / str(number), seed)
        atheris.Setup(
            [sys.argv[0], str(corpus), *sys.argv[2:]], functools.partial(check, sys.argv[1])
        )
        atheris.Fuzz()
