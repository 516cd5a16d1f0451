"""Runs one page of the manual as its reader would: `python page.py PAGE`."""

import dataclasses
import re
import subprocess
import sys
from pathlib import Path

from jaxdata._catalog import CATALOG


def blocks(page, *kinds):
    """Pairs of a fenced block's kind and its text."""
    found = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", Path(page).read_text("utf-8"))
    return [(kind, text) for kind, text in found if kind in kinds]


def _publish_the_stand_ins():
    """The few rows that stand in for the reader's downloads count as the published splits."""
    for name in ("cifar10", "cifar10_c", "imagenet32"):
        splits = dict.fromkeys(CATALOG[name].splits, 10)
        CATALOG[name] = dataclasses.replace(CATALOG[name], splits=splits)


def main(page):
    _publish_the_stand_ins()
    namespace = {"__name__": "page"}
    for kind, text in blocks(page, "python", "bash"):
        if kind == "python":
            exec(compile(text, page, "exec"), namespace)
            continue
        for script in re.findall(
            r"python (\w+\.py)", text
        ):  # The reader has saved the page's code.
            Path(script).write_text("\n".join(code for _, code in blocks(page, "python")), "utf-8")
        subprocess.run(["bash", "-ec", text], check=True)


if __name__ == "__main__":
    main(sys.argv[1])
