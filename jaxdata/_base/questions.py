"""What the data leaves open, as values that can be gathered and asked all at once."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Mapping

from jaxdata._base.errors import DataError, some

Answer = Mapping[str, object]  # Arguments of `create`.
_MAX_SHOWN = 8  # Values in a placeholder.


@dataclasses.dataclass(frozen=True, repr=False)
class Placeholder:
    """Stands in a call for a value that only the user can choose, so that the call cannot run.

    >>> Placeholder(("dx", 2)), str(Placeholder(("dx", 2)))
    (<one of 'dx', 2>, '<one of dx, 2>')
    """

    values: tuple[object, ...]

    def __repr__(self) -> str:
        return f"<one of {some(map(repr, self.values), _MAX_SHOWN)}>"

    def __str__(self) -> str:
        return f"<one of {some(self.values, _MAX_SHOWN)}>"


@dataclasses.dataclass(frozen=True)
class Question:
    """
    Attributes:
        text: What is open, and how to settle it.
        answers: Each would settle it, and the likeliest comes first. There are none if only other
            files or another kind of call would.
        has_favourite: False if nothing speaks for the first answer more than for the next.
    """

    text: str
    answers: tuple[Answer, ...] = ()
    has_favourite: bool = True

    @property
    def proposal(self) -> Answer:
        """What a call to paste holds: the likeliest answer, or else a placeholder."""
        if self.has_favourite:
            return self.answers[0]
        argument = next(iter(self.answers[0]))
        values = tuple(answer[argument] for answer in self.answers if argument in answer)
        return {argument: Placeholder(values)}


def choices(argument: str, *values: object) -> tuple[Answer, ...]:
    """Returns the answers that give one argument each of these values.

    >>> choices("channels", "first", "last")
    ({'channels': 'first'}, {'channels': 'last'})
    """
    return tuple({argument: value} for value in values)


class OpenQuestions(DataError):
    """A refusal that lists everything which is open.

    Attributes:
        arguments: If its last line is a call of `create`, the options in that call.
    """

    arguments: Mapping[str, object] | None = None

    def __init__(self, *lines: str, questions: Iterable[Question] = ()) -> None:
        super().__init__(*lines)
        self.questions = tuple(questions)


def asking(*questions: Question) -> OpenQuestions:
    """Returns the error that asks these questions, each of them once."""
    distinct = {question.text: question for question in questions}
    return OpenQuestions(*distinct, questions=distinct.values())


def refuse_if_open(questions: Iterable[Question]) -> None:
    questions = list(questions)
    if questions:
        raise asking(*questions)


def questions_in(fault: DataError) -> tuple[Question, ...]:
    """Returns what a refusal asks. Any other fault is a question that no argument answers."""
    if isinstance(fault, OpenQuestions):
        return fault.questions
    return tuple(Question(line) for line in fault.args)


@contextlib.contextmanager
def gathering(questions: list[Question]) -> Iterator[None]:
    """Adds to `questions` what the block asks.

    Any other fault is raised, unless there are questions already. It may come of a guess.
    """
    try:
        yield
    except OpenQuestions as refusal:
        questions += refusal.questions
    except DataError:
        if not questions:
            raise
