"""What JAX offers only privately, or under different names across the versions supported."""

from typing import Any

import jax
import jax.extend.core
from jax.sharding import Mesh

_core: Any = jax.extend.core if hasattr(jax.extend.core, "find_top_trace") else jax.core


def tracing() -> bool:
    return type(_core.find_top_trace(())).__name__ != "EvalTrace"


def current_mesh() -> Mesh | None:
    """The mesh set by `jax.set_mesh` in this thread."""
    if hasattr(jax.sharding, "get_mesh"):
        mesh = jax.sharding.get_mesh()
    else:
        from jax._src.mesh import get_concrete_mesh

        mesh = get_concrete_mesh()
    return None if mesh is None or mesh.empty else mesh


def coordination_client() -> Any:
    """The key-value service that `jax.distributed.initialize` starts, or None."""
    from jax._src.distributed import global_state

    return global_state.client
