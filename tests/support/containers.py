"""Writes TFDS folders, Arrow files and WebDataset shards. It shares no code with the readers."""

import functools
import io
import json
import struct

import numpy as np
import pyarrow
import writers as w


@functools.cache
def _crc_of_byte(value):
    for _ in range(8):
        value = value >> 1 ^ 0x82F63B78 * (value & 1)
    return value


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _crc_of_byte((crc ^ byte) & 255) ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15) + (crc << 17) + 0xA282EAD8) % 2**32)


def _varint(value):
    value %= 2**64
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + _varint(value // 128)


def _field(number, data):
    return _varint(8 * number + 2) + _varint(len(data)) + data


def example(features):
    def feature(value):
        if isinstance(value, bytes):
            return _field(1, _field(1, value))
        if isinstance(value, float):
            return _field(2, _field(1, struct.pack("<f", value)))
        return _field(3, _field(1, _varint(int(value))))

    entries = (_field(1, key.encode()) + _field(2, feature(v)) for key, v in features.items())
    return _field(1, b"".join(_field(1, entry) for entry in entries))


def framed(*records):
    sizes = [struct.pack("<Q", len(record)) for record in records]
    return b"".join(
        masked_crc(s).join([s, r]) + masked_crc(r) for s, r in zip(sizes, records, strict=True)
    )


def tfds(root, builder, splits, names=None, version="1.0.0"):
    """Two shards for each split of (images, labels)."""
    name, _, config = builder.partition("/")
    folder, listed = root / builder / version, []
    for split, (images, labels) in splits.items():
        shards = np.array_split(np.arange(len(images)), 2)
        listed.append({"name": split, "shardLengths": [str(len(rows)) for rows in shards]})
        for number, rows in enumerate(shards):
            records = (example({"label": labels[n], "image": w.png(images[n])}) for n in rows)
            w.save(folder / f"{name}-{split}.tfrecord-{number:05}-of-00002", framed(*records))
    facts = {"name": name, "splits": listed} | ({"configName": config} if config else {})
    w.save(folder / "dataset_info.json", json.dumps(facts).encode())
    if names:
        w.save(folder / "label.labels.txt", "\n".join([*names, ""]).encode())
    return folder


def arrow(path, files, labels, names=None, new=pyarrow.ipc.new_stream):
    table = pyarrow.table({"image": [{"bytes": f, "path": None} for f in files], "label": labels})
    if names:
        features = {"info": {"features": {"label": {"names": list(names), "_type": "ClassLabel"}}}}
        table = table.replace_schema_metadata({"huggingface": json.dumps(features)})
    with new(buffer := io.BytesIO(), table.schema) as writer:
        writer.write_table(table, max_chunksize=2)
    return w.save(path, buffer.getvalue())


def webdataset(path, files, labels, ending="png"):
    members = {}
    for number, (file, label) in enumerate(zip(files, labels, strict=True)):
        members |= {f"{9 - number}.{ending}": file, f"{9 - number}.cls": b"%d\n" % label}
    return w.archive(path, members)
