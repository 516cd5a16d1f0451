"""Which character separates the cells of a table that is text."""

import re
from collections.abc import Sequence

MARKS = "\t;|,"
_LINES_COMPARED = 20
_NUMBER = r" *[-+]?[\d.,eE+-]* *"
# In a long row of numbers that another mark separates, a comma is the decimal mark.
_DECIMAL_COMMAS = re.compile(rf"(?:{_NUMBER}[\t;|]){{8}}")


def delimiter_of(lines: Sequence[str]) -> str | None:
    """Returns the mark that is on most of the lines, outside quotes, or None if there is none.

    Of several, it is the one that ends the first cell. Later ones may be in a list of labels.

    >>> delimiter_of(["a.png,cat;dog"]), delimiter_of(["0,5;" * 9]), delimiter_of(["1 2"])
    (',', ';', None)
    """
    lines = [re.sub(r'"[^"]*"', "", line) for line in lines]
    marks = [mark for mark in MARKS if 2 * sum(mark in line for line in lines) > len(lines)]
    if len(marks) < 2:
        return marks[0] if marks else None
    if "," in marks and _DECIMAL_COMMAS.match(lines[-1]):
        marks.remove(",")
    firsts = [re.search(f"[{''.join(marks)}]", line) for line in lines[-_LINES_COMPARED:]]
    ends = [match[0] for match in firsts if match]
    return max(marks, key=ends.count)
