"""Refuses work in a forked child, where tensorstore would abort and JAX would hang."""

import os

_first_used_in: int | None = None


def refuse_after_fork() -> None:
    global _first_used_in
    _first_used_in = _first_used_in or os.getpid()
    if _first_used_in != os.getpid():
        raise RuntimeError(
            "jaxdata cannot run in a process forked from one that has used it, because its threads "
            "are not copied. Start workers with spawn: multiprocessing.get_context('spawn'), or "
            "multiprocessing_context='spawn' in PyTorch's DataLoader."
        )
