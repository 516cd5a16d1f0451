"""What tables share, whether they hold pixels or name files: the meaning of their columns."""

import re
from collections.abc import Iterable, Sequence

from jaxdata._base.errors import DataError, some
from jaxdata._files import naming
from jaxdata._formats.base import NO_LABELS

LABEL = re.compile(
    r"(labels?|class(es)?|category|target|digit|breed|species|diagnosis|emotion|tags)"
    r"([ _]?(id|index|name))?"
)
ROW_NUMBER = re.compile(r"|((image|img|row|sample)[ _]?)?(id|index)|unnamed: ?0|__index_level_0__")
# Columns that describe an image in words or say where it came from, and are nobody's label.
PROSE = re.compile(
    r"(text|caption|prompt|description|remark|note|comment|url|licen[cs]e|md5|sha\d*"
    r"|((image|img)[ _/]?)?(file|path|name|id)([ _]?(name|path))?)s?"
)
MEASURE = re.compile(r"width|height|size|bytes|weight")
WHOLE_NUMBER = re.compile(r"([-+]?\d{1,18})([.,]0*)?")

_COARSE_LABELS = ("coarse_label", "coarse_labels")
_USUAL_LABELS = ("label", "labels", "fine_label", "fine_labels")
_SPLIT_FLAG = re.compile(r"is[ _]?(train|test|valid|val)(ing|ation)?([ _](img|image|set))?")
_BARE_FLAG = re.compile(r"(train|test)(ing)?")


def plain_title(title: str) -> str:
    return title.strip("# \xa0").lower()


def chosen_column(name: str, titles: Sequence[str], count: int, wanted: str | int) -> int:
    """Returns the position that `label_column` or `image_column` means."""
    if isinstance(wanted, int) and -count <= wanted < count:
        return wanted % count
    plain = [plain_title(title) for title in titles]
    if isinstance(wanted, str) and plain_title(wanted) in plain:
        return plain.index(plain_title(wanted))
    has = f"the titles {some(titles)}" if titles else "no titles"
    raise DataError(
        f"{name} has {count} columns, with {has}, so none is {wanted!r}. Give label_column "
        "(--label_column) a title, or a position from 0, where -1 is the last."
    )


def which_label(name: str, candidates: Iterable[object]) -> DataError:
    """Returns the error for a file that does not show which of its columns holds the labels."""
    return DataError(
        f"{name} has {some(candidates)} besides its images, and does not show which, if any, is "
        f"the label. Pass its title or position as label_column= (--label_column), or "
        f"{NO_LABELS!r}."
    )


def which_image(name: str, candidates: Iterable[object]) -> DataError:
    return DataError(
        f"{name} has {some(candidates)}, and each could be the images. Pass one as image_column= "
        "(--image_column)."
    )


def label_titles(name: str, titles: Sequence[str], chosen: str | int | None) -> dict[str, str]:
    """Returns the title of each label field's column. `titles` leaves out the images' own.

    >>> label_titles("a", ["id", "Class", "fine_label", "coarse_label"], None)
    {'label': 'fine_label', 'coarse_label': 'coarse_label'}
    """
    if chosen == NO_LABELS or not titles:
        return {}
    spelt = {plain_title(title): title for title in titles}
    usual = [spelt[title] for title in _USUAL_LABELS if title in spelt]
    labels = usual[:1] or [spelt[title] for title in spelt if LABEL.fullmatch(title)]
    if chosen is not None:
        if plain_title(str(chosen)) not in spelt:
            raise DataError(
                f"{name} holds {some(titles, 20)} besides its images. Pass one of those names as "
                "label_column= (--label_column)."
            )
        labels = [spelt[plain_title(str(chosen))]]
    if len(labels) > 1:
        raise which_label(name, labels)
    coarse = [spelt[title] for title in _COARSE_LABELS if title in spelt]
    found = {"label": labels, "coarse_label": coarse}
    return {field: each[0] for field, each in found.items() if each}


def could_be_label(title: str) -> bool:
    """Returns whether a column with this title may be the label, for all that the title says."""
    title = plain_title(title)
    return not (ROW_NUMBER.fullmatch(title) or PROSE.fullmatch(title))


def is_split_column(title: str, cells: Iterable[object]) -> bool:
    """Returns whether a column gives each row's split, by its title or by all its cells.

    >>> is_split_column("Usage", ["Training", "PublicTest"]), is_split_column("usage", ["Sports"])
    (True, False)
    """
    title = plain_title(title)
    if title in ("split", "partition") or _SPLIT_FLAG.fullmatch(title):
        return True
    if LABEL.fullmatch(title):
        return False
    texts = {str(cell) for cell in cells} - {""}
    if _BARE_FLAG.fullmatch(title):
        return all(text.lower() in ("0", "1", "true", "false") for text in texts)
    named = [text for text in texts if re.fullmatch(r"[\w -]+", text) and naming.split_in(text)]
    if title in ("subset", "set", "usage"):
        return bool(named)
    return 0 < len(named) == len(texts) and not any(re.search(r"\d", text) for text in texts)


def split_of_cell(name: str, title: str, cell: object) -> str:
    """Returns the split that a cell of a split column names.

    >>> [split_of_cell("a", *each) for each in [("set", "Training"), ("is_valid", False)]]
    ['train', 'train']
    """
    text = "" if cell is None else str(cell).strip()
    flag = _SPLIT_FLAG.fullmatch(plain_title(title)) or _BARE_FLAG.fullmatch(title.lower())
    if flag:
        if text.lower() in ("1", "true"):
            return "validation" if flag[2] == "ation" else flag[1]
        if text.lower() in ("0", "false"):
            return "test" if flag[1] == "train" else "train"
    elif re.fullmatch(r"[^\W_][\w -]{0,59}", text) and text.lower() != "all":
        return naming.ALL_SPLITS.get(text.lower(), text.replace(" ", "_"))
    raise DataError(
        f"{name} has {text!r:.60} in its column {title!r}, which gives each row's split. Mend that "
        "row or, if the column means something else, rename it."
    )
