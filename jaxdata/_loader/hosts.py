"""Keeps the processes of one sharding together while they load: all go on, or all raise.

They talk through the key-value service of `jax.distributed`. A collective would time out while
one host spends minutes converting.
"""

import collections
import contextlib
import dataclasses
import functools
import hashlib
import json
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax

from jaxdata._base.errors import DataError, some
from jaxdata.jax_compat import coordination_client

_SAY_AFTER_SECONDS = 10
_COMPARE_SECONDS = 20
_ERRORS = {kind.__name__: kind for kind in (DataError, ValueError, TypeError)}
_rounds: collections.Counter[str] = collections.Counter()


@dataclasses.dataclass
class Notes:
    mine: dict[str, Any] = dataclasses.field(default_factory=dict)  # To fill inside the block.
    everyone: dict[int, dict[str, Any]] = dataclasses.field(default_factory=dict)  # After it.


class Hosts:
    def __init__(self, devices: Sequence[Any]) -> None:
        self._me = jax.process_index()
        processes = sorted({device.process_index for device in devices})
        self._processes = processes if self._me in processes else [self._me]
        self._group = hashlib.sha256(str(self._processes).encode()).hexdigest()[:16]
        self.leading = self._me == self._processes[0]

    @contextlib.contextmanager
    def together(self) -> Iterator[Notes]:
        """Ends when every process has run the block, and raises on all if it raised on any."""
        notes = Notes()
        try:
            yield notes
        except Exception as error:
            # This process waits too: if it hosts the service, its exit would abort the others.
            kind = next((name for name in _ERRORS if isinstance(error, _ERRORS[name])), None)
            self._exchange({"error": [kind or type(error).__name__, str(error)]})
            raise
        except KeyboardInterrupt:
            self._exchange({"error": ["KeyboardInterrupt", "it was interrupted"]}, wait=False)
            raise
        notes.everyone = self._exchange(notes.mine)
        for process, note in notes.everyone.items():
            if "error" in note:
                kind, message = note["error"]
                text = f"jaxdata.load failed on process {process}: {kind}: {message}"
                lines = text.split("\n") if kind == "DataError" else [text]
                raise _ERRORS.get(kind, RuntimeError)(*lines)

    def comparer(self) -> Callable[[int, int, int], None]:
        """Returns what compares each epoch of one loader's sampler between the processes."""
        if len(self._processes) == 1:
            return lambda *facts: None
        return functools.partial(self._compare, f"jaxdata/{self._group}/of {_rounds[self._group]}")

    def _compare(self, loader: str, epoch: int, resumes: int, digest: int) -> None:
        """One process may look at a batch alone, so it does not wait for good.

        The last to arrive always sees the others' rows.
        """
        client = coordination_client()
        folder = f"{loader}/{resumes}/{epoch}/"
        client.key_value_set(f"{folder}{self._me}", str(digest), allow_overwrite=True)
        deadline = time.monotonic() + _COMPARE_SECONDS
        pause = 0.001
        while True:
            digests = dict(client.key_value_dir_get(folder))
            if len(set(digests.values())) > 1:
                raise ValueError(
                    f"sampler({epoch}) gives other rows on another process, so a batch would be "
                    "spliced from both. If it reads scores, give every process the same ones. If "
                    "it draws, seed it with the epoch."
                )
            if len(digests) == len(self._processes) or time.monotonic() > deadline:
                return
            pause = min(2 * pause, 0.1)
            time.sleep(pause)

    def _exchange(self, note: Mapping[str, Any], wait: bool = True) -> dict[int, dict[str, Any]]:
        if len(self._processes) == 1:
            return {self._me: dict(note)}
        client = coordination_client()
        if client is None:
            raise RuntimeError(
                "The sharding spans processes. Call jax.distributed.initialize() in each, first."
            )
        _rounds[self._group] += 1
        folder, last = (f"jaxdata/{self._group}/{_rounds[self._group] - back}/" for back in (0, 1))
        client.key_value_set(f"{folder}{self._me}", json.dumps(note))
        pause = 0.001
        say_at = time.monotonic() + _SAY_AFTER_SECONDS
        while wait:
            notes = {
                int(key.rsplit("/", 1)[1]): value for key, value in client.key_value_dir_get(folder)
            }
            late = set(self._processes) - set(notes)
            if not late:
                client.key_value_delete(f"{last}{self._me}")  # Everyone has moved on from it.
                return {process: json.loads(notes[process]) for process in self._processes}
            if time.monotonic() > say_at:
                print(f"Waiting in jaxdata.load for process {some(sorted(late))}…", file=sys.stderr)
                say_at = float("inf")
            pause = min(2 * pause, 0.5)
            time.sleep(pause)
        return {}


def check_alike(descriptions: Mapping[int, Mapping[str, Any]]) -> None:
    (first, reference), *others = descriptions.items()
    for process, description in others:
        for name in (name for name in reference if description.get(name) != reference[name]):
            kind, what = (DataError, "data") if name == "fingerprint" else (ValueError, "arguments")
            raise kind(
                f"The processes' {what} differ: {name} is {reference[name]!r} on process {first} "
                f"and {description.get(name)!r} on process {process}. Give every process the same "
                f"{what}."
            )
