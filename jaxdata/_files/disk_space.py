"""Whether what is about to be written fits on its disk."""

import shutil
from pathlib import Path

from jaxdata._base.errors import DataError


def free_bytes(folder: Path) -> int | None:
    """None for a file system that does not say, as some mounted drives do not."""
    usage = shutil.disk_usage(next(each for each in (folder, *folder.parents) if each.exists()))
    return usage.free if usage.total else None


def shortage(needed: int, free: int | None, at_least: bool = False) -> str:
    """Returns a sentence for an error's message, or nothing."""
    size = f"{'at least ' * at_least}{needed:,} bytes"
    return "" if free is None else f" It needs {size}, and the disk has {free:,} free."


def check(what: object, needed: int, free: int | None) -> None:
    if free is not None and needed > free:
        raise DataError(
            f"There is no room for {what}.{shortage(needed, free)} Free some space, or pass "
            "another data_dir."
        )
