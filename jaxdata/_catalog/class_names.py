"""Matches the names of classes, however each file spells them."""

import collections
import re
import unicodedata
from collections.abc import Sequence


def loosely(name: str) -> str:
    """Returns a name without letter case, leading zeros, or separators after a letter.

    Signs and decimal points still count.

    >>> loosely("Hot Dog"), loosely("007"), loosely("-1.5")
    ('hotdog', '7', '-1.5')
    """
    name = re.sub(r"^0+(?=\d+$)", "", unicodedata.normalize("NFC", name).casefold())
    return re.sub(r"(?<=[^\W\d])[\s_/-]+(?=\w)", "", name)


def places(names: Sequence[str], among: Sequence[str]) -> list[int | None]:
    """Returns where each name stands in `among`, if that is beyond doubt.

    >>> places(["Cat", "a", "A", "emu"], among=["A", "cat"])
    [1, None, 0, None]
    """
    found: list[int | None] = [None] * len(names)
    for key in (loosely, str):
        own, theirs = (collections.Counter(map(key, each)) for each in (names, among))
        unique = {k: at for at, k in enumerate(map(key, among)) if own[k] == theirs[k] == 1}
        found = [unique.get(key(name), at) for name, at in zip(names, found, strict=True)]
    return found
