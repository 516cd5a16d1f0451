"""Which stored copy a call without `source=` gets, as docs/store.md lists it."""

import pytest

from jaxdata._prepare.choice import (
    Action,
    Call,
    Candidate,
    SourceCandidate,
    choose,
    choose_for_source,
)
from jaxdata._prepare.official import RIGHT_SIZE, VERIFIED, Verdict

OFFICIAL = Candidate("official", True, VERIFIED)
UNCHECKED = Candidate("unchecked", True, RIGHT_SIZE)
SHUFFLED = Candidate("shuffled", True, Verdict("differs", False, "shuffled", is_reordered=True))
ALTERED = Candidate("altered", True, Verdict("differs", False, "other labels"))
TRIAL = Candidate("trial", False, Verdict("differs", False, "10 rows"))

ONLINE = Call(can_fetch=True, is_last_resort=False)
OFFLINE = ONLINE._replace(can_fetch=False)
HUGE_DOWNLOAD = ONLINE._replace(is_last_resort=True)


@pytest.mark.parametrize(
    ("candidates", "call", "action", "positions"),
    [
        ([], ONLINE, Action.DOWNLOAD, ()),
        ([], OFFLINE, Action.REFUSE_AS_MISSING, ()),
        ([TRIAL, UNCHECKED, OFFICIAL], ONLINE, Action.USE, (2,)),
        ([SHUFFLED, UNCHECKED], ONLINE, Action.USE, (1,)),
        ([UNCHECKED, UNCHECKED], ONLINE, Action.USE, (0, 1)),
        ([SHUFFLED], ONLINE, Action.DOWNLOAD, ()),
        ([SHUFFLED], OFFLINE, Action.USE, (0,)),
        ([SHUFFLED], HUGE_DOWNLOAD, Action.USE, (0,)),
        ([ALTERED], HUGE_DOWNLOAD, Action.DOWNLOAD, ()),
        ([ALTERED], OFFLINE, Action.REFUSE_AS_MISSING, ()),
        ([TRIAL], OFFLINE, Action.REFUSE_AS_MISSING, ()),
        (
            [SHUFFLED, TRIAL, SHUFFLED._replace(fingerprint="other")],
            OFFLINE,
            Action.REFUSE_AS_AMBIGUOUS,
            (0, 2),
        ),
    ],
)
def test_the_choice(candidates, call, action, positions):
    assert choose(candidates, call) == (action, positions)


PLANNED = SourceCandidate(is_as_planned=True, is_complete=False, seems_official=False)
COMPLETE = SourceCandidate(is_as_planned=False, is_complete=True, seems_official=False)
SOUND = SourceCandidate(is_as_planned=False, is_complete=False, seems_official=True)
PARTIAL = SourceCandidate(is_as_planned=False, is_complete=False, seems_official=False)


@pytest.mark.parametrize(
    ("candidates", "has_plan", "action", "positions"),
    [
        ([], False, Action.CONVERT, ()),
        ([PARTIAL, PLANNED, PLANNED], True, Action.USE, (1,)),
        ([COMPLETE, SOUND], True, Action.CONVERT, ()),
        ([COMPLETE, PARTIAL], False, Action.USE, (0,)),
        ([COMPLETE, SOUND], False, Action.USE, (1,)),
        ([PARTIAL], False, Action.OPEN_ARCHIVES, ()),
    ],
)
def test_the_choice_with_a_source(candidates, has_plan, action, positions):
    assert choose_for_source(candidates, has_plan) == (action, positions)
