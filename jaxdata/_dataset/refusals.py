"""What `create` adds to a refusal: the call that settles it, and any correction since a release."""

import contextlib
from collections.abc import Iterator, Mapping

from jaxdata._base.errors import DataError
from jaxdata._base.questions import OpenQuestions
from jaxdata._dataset.storing import stored, summary
from jaxdata._store.manifest import READING_RULES
from jaxdata._store.store import Store


@contextlib.contextmanager
def ending_with_a_call(
    name: str, has_data: bool, arguments: Mapping[str, object]
) -> Iterator[None]:
    """Ends a refusal with the whole call, with the likeliest answer to each of its questions."""
    try:
        yield
    except OpenQuestions as refusal:
        answered: dict[str, object] = {}
        for question in (each for each in refusal.questions if each.answers):
            answered = {**question.answers[0], **answered}
        if answered:
            refusal.arguments = {**arguments, **answered}
            listed = [repr(name), *["data"] * has_data]
            listed += [f"{argument}={value!r}" for argument, value in refusal.arguments.items()]
            is_all = all(question.answers for question in refusal.questions)
            refusal.args += (
                f"These are the likeliest answers{'' if is_all else ', where there are any'}. "
                "Check each, and then run:",
                f"jaxdata.create({', '.join(listed)})",
            )
        raise


@contextlib.contextmanager
def explaining_corrections(store: Store, name: str, paths: tuple[str, ...]) -> Iterator[None]:
    """Adds to a refusal that the same call was once read by rules that have been corrected."""
    try:
        yield
    except DataError as fault:
        created = stored(store, name)
        origins = [copy.manifest.origin for copy in created.copies.values()] if created else []
        if created and origins[0].paths == paths and origins[0].rules < READING_RULES:
            fault.args += (
                f"An earlier jaxdata stored {name} from this {'source' if paths else 'data'} "
                f"({summary(created)}). Unless the data or the arguments have changed, its reading "
                "of them has since been corrected. That copy still loads; to replace it, pass "
                "overwrite=True (--overwrite).",
            )
        raise
