"""An iterator's state in Orbax's and Flax's checkpoints, and pipelines given as text."""

import jax
import jax.numpy as jnp
import pytest
from helpers import assert_same, run

import jaxdata


def _through_orbax(tree, like, path):
    import orbax.checkpoint as ocp

    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(path, tree)
        checkpointer.wait_until_finished()
        assert checkpointer.restore(path)["data"] == tree["data"]
        return checkpointer.restore(path, like)


def _through_a_manager(tree, like, path):
    import orbax.checkpoint as ocp

    with ocp.CheckpointManager(path) as manager:
        manager.save(3, args=ocp.args.StandardSave(tree))
        manager.wait_until_finished()
        return manager.restore(3, args=ocp.args.StandardRestore(like))


def _through_flax(tree, like, path):
    import flax.serialization

    return flax.serialization.from_bytes(like, flax.serialization.to_bytes(tree))


def _through_the_devices(tree, like, path):
    return jax.device_put(tree)


@pytest.mark.slow
@pytest.mark.parametrize(
    "sampler", [None, lambda epoch: list(range(40 + epoch))], ids=["", "function"]
)
@pytest.mark.parametrize(
    "way", [_through_orbax, _through_a_manager, _through_flax, _through_the_devices]
)
def test_a_state_lies_in_one_tree_with_the_parameters(toy, tmp_path, way, sampler):
    def stream(pixels=2):
        return jaxdata.load(
            toy, batch_size=16, augment=[jaxdata.Translate(pixels)], sampler=sampler
        ).stream()

    first, second = stream(), stream()
    for _ in range(4):
        next(first)
    tree = {"params": jnp.arange(3.0), "data": first.get_state()}
    restored = way(tree, {"params": jnp.zeros(3), "data": second.get_state()}, tmp_path / "saved")
    assert restored["data"] == tree["data"] and restored["params"].tolist() == [0, 1, 2]
    second.set_state(restored["data"])
    assert_same(next(second), next(first))
    with pytest.raises(ValueError, match="augment is .* here, which differs"):
        stream(3).set_state(restored["data"])


@pytest.mark.slow
def test_text_gives_the_stream_that_objects_give(toy):
    def state(**arguments):
        return jaxdata.load(toy, batch_size=16, **arguments).stream().get_state()

    wanted = state(
        augment=[jaxdata.Flip(), jaxdata.Translate(4)],
        transform=[jaxdata.Mixup(0.2)],
        sampler=jaxdata.Repeated(2),
        normalize=(0.5, 0.25),
    )
    for augment in ("flip,translate:4", ["flip", "translate:4"], (jaxdata.Flip(), "translate(4)")):
        assert (
            state(
                augment=augment, transform="mixup:0.2", sampler="repeated:2", normalize="0.5:0.25"
            )
            == wanted
        )
    with pytest.raises(ValueError, match="augment='flip,mixup:1'.* belongs in transform"):
        state(augment="flip,mixup:1")


@pytest.mark.slow
def test_restore_is_imported_without_defining_a_flag():
    script = """
        import flax.nnx, optax, orbax.checkpoint
        from absl import flags
        before = set(flags.FLAGS)
        from jaxdata.train import restore
        print(restore.__name__, set(flags.FLAGS) - before)
    """
    assert run(script) == "restore set()\n"
