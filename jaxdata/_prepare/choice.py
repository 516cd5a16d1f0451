"""Which stored copy of a catalog split a call without `source=` gets.

This only decides. `CatalogResolver` gathers the facts, and carries the decision out.
"""

import enum
from collections.abc import Sequence
from typing import NamedTuple

from jaxdata._prepare.official import Verdict


class Candidate(NamedTuple):
    """What the choice needs to know of one stored copy."""

    fingerprint: str
    has_published_rows: bool  # It has as many rows as the published split.
    verdict: Verdict


class Call(NamedTuple):
    download: bool  # The argument of that name.
    can_fetch: bool  # The published files are in the cache, or can be downloaded.
    is_last_resort: bool  # The download is so large that any fair copy is preferred to it.


class Action(enum.Enum):
    USE = enum.auto()
    DOWNLOAD = enum.auto()
    REFUSE_AS_AMBIGUOUS = enum.auto()
    REFUSE_AS_MISSING = enum.auto()


class Choice(NamedTuple):
    action: Action
    positions: tuple[int, ...] = ()  # Of the candidates that rank highest.


def choose(candidates: Sequence[Candidate], call: Call) -> Choice:
    """Returns what to do, given the copies that the store holds."""
    ranks = [_rank(candidate, call) for candidate in candidates]
    if not any(ranks):
        return Choice(Action.DOWNLOAD if call.can_fetch else Action.REFUSE_AS_MISSING)
    best = tuple(position for position, rank in enumerate(ranks) if rank == max(ranks))
    if len({candidates[position].fingerprint for position in best}) > 1:
        return Choice(Action.REFUSE_AS_AMBIGUOUS, best)
    return Choice(Action.USE, best)


def _rank(candidate: Candidate, call: Call) -> int:
    """Returns a higher number for a better copy, and 0 for one that this call must not get."""
    if candidate.verdict.official:
        return 3
    if not candidate.verdict.difference:
        return 2
    if not candidate.has_published_rows:  # A trial copy must never stand in for the dataset.
        return 0
    if call.can_fetch and not call.is_last_resort:
        return 0
    return 1 if candidate.verdict.is_reordered or not call.download else 0
