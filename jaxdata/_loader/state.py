"""An iterator's state: its next step, and all that decides which batch a step has."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any

from jaxdata._base.errors import check_int
from jaxdata._loader.on_device import MAX_STEP

STATE_VERSION = 2


@dataclasses.dataclass(frozen=True)
class Identity:
    """The data's fingerprint, and the arguments of `load` that affect values."""

    arguments: Mapping[str, Any]  # Steps and samplers stand there by their keys.
    short_names: Mapping[str, Any]  # Of the steps and the sampler.

    @property
    def in_short(self) -> dict[str, Any]:
        return {**self.arguments, **self.short_names}

    def state_at(self, step: int) -> dict[str, Any]:
        return {"version": STATE_VERSION, "step": step, **copy.deepcopy(dict(self.arguments))}

    def step_of(self, state: Any) -> int:
        """Returns the state's step, or raises if it is of another stream."""
        if not isinstance(state, Mapping):
            raise TypeError(f"state must be the dict from get_state(); got {type(state).__name__}.")
        if state.get("version") not in (1, STATE_VERSION):
            raise ValueError(
                f"The state has the version {state.get('version')!r}, and this jaxdata reads up to "
                f"{STATE_VERSION}. Pass a dict from get_state(); if a newer jaxdata wrote it, "
                "upgrade."
            )
        expected = self.arguments
        if state["version"] == 1:
            state, expected = _without_mixing_defaults(state), self.in_short
        differences = [
            f"{name} is {state.get(name)!r} in the state and {own!r} here"
            for name, own in expected.items()
            if name not in state or state[name] != own
        ]
        if differences:
            error = ValueError(
                f"The state belongs to a different stream: {'; '.join(differences)}. Load the same "
                "data with the same arguments."
            )
            error.add_note("To go on all the same, use loader.stream(start=state['step']).")
            raise error
        return check_int("The state's step", state.get("step"), 0, MAX_STEP + 1)


def _without_mixing_defaults(state: Mapping[str, Any]) -> dict[str, Any]:
    """Version 1 knows steps by their short names, and spells out what is now mixing's default."""
    transform = [str(step).replace(", skip_filler=True", "") for step in state.get("transform", ())]
    return {**state, "transform": transform}
