"""Config files: absl flag files, shipped with the package or the user's own."""

import re
from collections.abc import Sequence
from pathlib import Path

from jaxdata._errors import suggest


def shipped() -> dict[str, Path]:
    package = Path(__file__).parent
    folder = package / "configs"  # In a wheel. In a checkout it lies beside the package.
    folder = folder if folder.is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.cfg"))}


def _locate(name: str) -> Path:
    configs, path = shipped(), Path(name).expanduser()
    if name in configs or not path.is_file():
        squashed = {known.replace("_", ""): each for known, each in configs.items()}
        if (found := squashed.get(re.sub(r"[-_]|\.cfg$", "", name.lower()))) is None:
            raise ValueError(
                f"There is no config or file {name!r}.{suggest(name, configs)} The configs are "
                f"{', '.join(configs)}."
            )
        return found
    return path


def _read(path: Path) -> list[str]:
    arguments = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        # absl would take a comment after a value, or quotes around it, for part of the value.
        line = re.sub(r"""(".*"|'.*')|(?:^|\s)(?:#|//).*""", r"\1", line).strip()
        if match := re.fullmatch(r"""(--?\w+)(?:(?:\s*=\s*|\s+)(["']?)(.*)\2)?""", line):
            arguments.append(match[1] if match[3] is None else f"{match[1]}={match[3]}")
        elif line:
            raise ValueError(
                f"{path}, line {number}: {line[:60]!r} is not a flag. Write --name=value, in UTF-8."
            )
    return arguments


def expand(arguments: Sequence[str], within: tuple[Path, ...] = ()) -> list[str]:
    """Replaces each `--config` with its file's flags, put first because the last value wins.

    A config may name another to build on; `within` lists those that led here.
    """
    from_files, rest, remaining = [], [], iter(arguments)
    for argument in remaining:
        flag, equals, value = argument.partition("=")
        if flag not in ("--config", "-config"):
            rest += [argument, *remaining] if argument == "--" else [argument]
        elif (path := _locate(value if equals else next(remaining, "")).resolve()) in within:
            raise ValueError(f"The config {path} includes itself. Remove its --config line.")
        else:
            from_files += expand(_read(path), (*within, path))
    return from_files + rest
