"""The small JSON and text files that describe a folder of shards."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

from jaxdata._base.errors import WRONG_JSON
from jaxdata._files import limits
from jaxdata._files.file import File, damaged

_MAX_BYTES = 64 << 20


def read_text(file: File) -> str:
    with file.open() as stream:
        data = stream.read(_MAX_BYTES + 1)
    limits.check(file.name, "bytes in a description", len(data), _MAX_BYTES)
    return data.decode("utf-8-sig", "replace")


@contextlib.contextmanager
def read_json(file: File) -> Iterator[Any]:
    """Yields the document.

    If the `with` block finds a key or value wrong, that is reported as damage.
    """
    try:
        yield json.loads(read_text(file))
    except WRONG_JSON as e:
        raise damaged(file.name, f"is cut short or is not the JSON expected ({e!r:.80})") from e
