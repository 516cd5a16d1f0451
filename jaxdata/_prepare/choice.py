"""Which stored copy of a catalog split a call gets.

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
    can_fetch: bool  # The published files are in the cache, or can be downloaded.
    is_last_resort: bool  # The download is so large that any fair copy is preferred to it.


class Action(enum.Enum):
    USE = enum.auto()
    DOWNLOAD = enum.auto()
    CONVERT = enum.auto()
    OPEN_ARCHIVES = enum.auto()  # And then choose again, with the plan that this gives.
    REFUSE_AS_AMBIGUOUS = enum.auto()
    REFUSE_AS_MISSING = enum.auto()


class Choice(NamedTuple):
    action: Action
    positions: tuple[int, ...] = ()  # Of the candidates that rank highest.


def choose(candidates: Sequence[Candidate], call: Call) -> Choice:
    """Returns what a call without `source=` does, given the copies that the store holds."""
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
    return 1 if candidate.verdict.is_reordered else 0


class SourceCandidate(NamedTuple):
    """What the choice needs to know of a copy whose files lie unchanged in `source=`."""

    is_as_planned: bool  # The source's plan reads these very files, and in the same way.
    is_complete: bool  # Today's rules read it, and no other file in the source can add rows.
    seems_official: bool  # Nothing shows that it differs from the official split.


def choose_for_source(candidates: Sequence[SourceCandidate], has_plan: bool) -> Choice:
    """Returns what a call with `source=` does. The candidates come oldest first.

    There is no plan at first if the split lies in archives, which are slow to open.
    """
    if has_plan or not candidates:
        planned = [at for at, each in enumerate(candidates) if each.is_as_planned]
        return Choice(Action.USE, (planned[0],)) if planned else Choice(Action.CONVERT)
    sure = [at for at, each in enumerate(candidates) if each.is_complete or each.seems_official]
    return Choice(Action.USE, (sure[-1],)) if sure else Choice(Action.OPEN_ARCHIVES)
