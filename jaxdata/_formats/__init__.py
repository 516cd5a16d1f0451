"""One module for each format. Each opens a file as a `Table`, and says nothing of what it means.

To add a format, subclass `base.Format` in a module of its own, and list it below. To have `create`
look for it unasked, give it an edition in `_catalog/common.py`.
"""

import re

from jaxdata._base.errors import DataError
from jaxdata._files import naming
from jaxdata._files.scan import Entry
from jaxdata._formats.arrow import Arrow
from jaxdata._formats.base import Format
from jaxdata._formats.csv_table import Csv
from jaxdata._formats.hdf5 import Hdf5
from jaxdata._formats.idx import Idx
from jaxdata._formats.images import Images
from jaxdata._formats.matlab import Matlab
from jaxdata._formats.npz import Npy, Npz
from jaxdata._formats.others import ARCHIVES, FOREIGN
from jaxdata._formats.parquet import Parquet
from jaxdata._formats.pickles import Pickle
from jaxdata._formats.records import CifarRecords
from jaxdata._formats.stl import StlBinary
from jaxdata._formats.tfrecord import TfRecord
from jaxdata._formats.torch7 import Torch7
from jaxdata._formats.webdataset import WebDataset

_FORMAT_CLASSES = (
    Idx, Npy, Npz, Hdf5, Matlab, Parquet, Arrow, TfRecord, WebDataset, Pickle, Torch7,
    StlBinary, CifarRecords, Csv, Images,
)  # fmt: skip
FORMATS: dict[str, Format] = {each.name: each() for each in _FORMAT_CLASSES}
_KINDS = (*FORMATS.values(), *FOREIGN, *ARCHIVES)  # Where two are as sure, the first wins.


def recognize(entry: Entry, open_all: bool) -> Format | None:
    """Returns what a file is: by its magic number, else its suffix, else how its content looks.

    Unless `open_all`, a file is opened only if its path suggests that it may be data.
    """
    text = naming.spaced(entry.base)
    has_suffix = any(re.search(kind.suffix, text) for kind in _KINDS)
    in_split = any(naming.split_in(part) for part in entry.parts)
    if not (
        open_all or has_suffix or entry.given or in_split or "." not in naming.plain(entry.base)
    ):
        return None
    try:
        head: bytes | None = entry.head()
    except DataError:  # Reading it will say what is wrong.
        head = None
    scores = [kind.match_score(text, head) for kind in _KINDS]
    return _KINDS[scores.index(max(scores))] if any(scores) else None
