"""What `create` adds to a refusal: the call that settles it, and any correction since a release."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping

from jaxdata._base.errors import DataError
from jaxdata._base.questions import OpenQuestions, Placeholder, Question
from jaxdata._dataset.storing import stored, summary
from jaxdata._store.manifest import READING_RULES
from jaxdata._store.store import Store

_ASKED = "That copy still loads, and is kept if your answers give the same content."
_CORRECTED = (
    "Unless the data or the arguments have changed, its reading of them has since been corrected. "
    "That copy still loads; to replace it, pass overwrite=True (--overwrite)."
)


@contextlib.contextmanager
def ending_with_a_call(
    name: str, has_data: bool, arguments: Mapping[str, object]
) -> Iterator[None]:
    """Ends a refusal with the whole call, if arguments can answer each of its questions."""
    try:
        yield
    except OpenQuestions as refusal:
        if refusal.questions and all(question.answers for question in refusal.questions):
            proposed = _proposed(refusal.questions)
            refusal.arguments = {**arguments, **proposed}
            listed = [repr(name), *["data"] * has_data]
            listed += [f"{argument}={value!r}" for argument, value in refusal.arguments.items()]
            has_gaps = any(isinstance(value, Placeholder) for value in proposed.values())
            refusal.args += (
                "Choose a value for each <...>, check any other answers, and then run:"
                if has_gaps
                else "These are the likeliest answers. Check each, and then run:",
                f"jaxdata.create({', '.join(listed)})",
            )
        raise


def _proposed(questions: Iterable[Question]) -> dict[str, object]:
    """Where several questions are about one argument, the first placeholder or else value wins."""
    proposed: dict[str, object] = {}
    for question in sorted(questions, key=lambda each: each.has_favourite):
        proposed = {**question.proposal, **proposed}
    return proposed


@contextlib.contextmanager
def explaining_corrections(store: Store, name: str, paths: tuple[str, ...]) -> Iterator[None]:
    """Adds to a refusal that the same data was once stored by earlier rules."""
    try:
        yield
    except DataError as fault:
        created = stored(store, name)
        origins = [copy.manifest.origin for copy in created.copies.values()] if created else []
        if created and origins[0].paths == paths and origins[0].rules < READING_RULES:
            earlier = (
                f"An earlier jaxdata stored {name} from this {'source' if paths else 'data'} "
                f"({summary(created)})."
            )
            fault.args += (
                f"{earlier} {_ASKED if isinstance(fault, OpenQuestions) else _CORRECTED}",
            )
        raise
