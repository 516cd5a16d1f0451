"""The reference trainer. It uses only jaxdata's public API: copy this folder to start your own."""

import importlib
from typing import Any

from jaxdata import jax_compat

from .config import TrainConfig

__all__ = ["TrainConfig", "restore", "train"]

jax_compat.restore_pytree_registry()


def __getattr__(name: str) -> Any:
    # These import Flax. Waiting for that lets `__main__` explain a missing or unsuitable one.
    modules = {"restore": ".checkpoints", "train": ".loop"}
    if name not in modules:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(modules[name], __name__), name)
