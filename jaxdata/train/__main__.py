"""Trains an image classifier on all devices and hosts, with checkpoints and exact evaluation.

python -m jaxdata.train --config=fashion_sample --workdir=runs/first
"""

import runpy
import sys
from pathlib import Path
from typing import Any

import jax
from absl import app, flags, logging

import jaxdata
import jaxdata.flags

if not __package__:  # It was run by its path.
    folder = Path(__file__).resolve().parent
    sys.path[0] = str(folder.parent)
    runpy.run_module(folder.name, run_name="__main__", alter_sys=True)
    sys.exit()

try:
    from . import PytreeTypes, cluster, loop
    from .checkpoints import Workdir, last_model
    from .cluster import say
    from .loop import Meter, brief
    from .model import ConvNorm, Residual, build_model, flatten, halve
    from .trainer import Batch, State, Trainer, build_optimizer, rows_first, split
except ModuleNotFoundError as error:
    sys.exit(f"{error}. Is the train extra installed? In a clone: pip install '.[train]'")
except ImportError as error:
    if str(error.name).partition(".")[0] in ("jax", "flax"):
        error.add_note(f"Is Flax too old for JAX? Try: pip install -U flax jax=={jax.__version__}")
    raise

__all__ = [  # Scripts import these from here.
    "DATA", "FLAGS", "Batch", "ConvNorm", "Meter", "PytreeTypes", "Residual", "State", "Trainer",
    "Workdir", "brief", "build_model", "build_optimizer", "flatten", "halve", "main", "restore",
    "rows_first", "say", "split", "train",
]  # fmt: skip

FLAGS = flags.FLAGS
DATA = jaxdata.flags.define()
flags.DEFINE_string("config", None, jaxdata.flags.CONFIG_HELP)
flags.DEFINE_enum(
    "model", "cnn", ["mlp", "cnn", "resnet"], "The architecture.", case_sensitive=False
)
flags.DEFINE_integer(
    "width", 32, "Channels of the first layer; the MLP has 16 times as many units.", 1
)
flags.DEFINE_integer("depth", 2, "Blocks in each of the ResNet's four stages; 2 is ResNet-18.", 1)
flags.DEFINE_enum("optimizer", "adamw", ["adamw", "sgd"], "SGD has Nesterov momentum of 0.9.")
flags.DEFINE_float(
    "learning_rate", 3e-3, "The peak, after a linear warm-up and before a cosine decay.", 0
)
flags.DEFINE_float("warmup", 0.1, "The share of the steps that warm up.", 0, 0.99)
flags.DEFINE_float("weight_decay", 1e-2, "Applied to kernels only.", 0)
flags.DEFINE_float("label_smoothing", 0.0, "The share of each label spread over all classes.", 0, 1)
flags.DEFINE_integer("epochs", 5, "The length of the run.", 1)
flags.DEFINE_integer("steps", None, "The length of the run in steps, in place of --epochs.", 1)
flags.DEFINE_integer("seed", 0, "For the initial parameters; --data_seed is for the data.", 0)
flags.DEFINE_string(
    "workdir", None, "For metrics, flags and checkpoints. A restart resumes from it."
)
flags.DEFINE_integer(
    "checkpoint_every", None, "Steps between checkpoints, besides one each epoch.", 1
)
flags.DEFINE_boolean(
    "scan", None, "Many steps in a dispatch. The default for rows on accelerators."
)
flags.DEFINE_boolean("distributed", False, "Call jax.distributed.initialize(), as a TPU pod needs.")
flags.DEFINE_string(
    "coordinator", None, "HOST:PORT of process 0, where JAX cannot detect a cluster."
)
flags.DEFINE_integer("num_processes", None, "Goes with --coordinator.", 1)
flags.DEFINE_integer("process_id", None, "Goes with --coordinator.", 0)
flags.DEFINE_list(
    "local_device_ids", None, "This process's GPUs, such as 0,1. Under Slurm the default is one."
)


def _chosen() -> type[Trainer]:
    class Chosen(Trainer):  # A notebook may have replaced any of these names here.
        new_model, new_optimizer = staticmethod(build_model), staticmethod(build_optimizer)

    return Chosen


def train() -> None:
    loop.run(DATA, _chosen(), Workdir)


def restore(workdir: str, loader: jaxdata.Loader, check: bool = True) -> Any:
    """The `nnx.Module` of a run's last checkpoint, in evaluation mode, on the devices of `loader`.

    It raises unless `loader` has the run's image size, classes and normalization. With
    `check=False`, only the size and the number of classes must agree.
    """
    return last_model(str(workdir), loader, _chosen(), check)


def _report(unraisable: Any) -> None:
    """Once one read of a damaged checkpoint has failed, tensorstore reports each other one here."""
    if str(unraisable.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(unraisable)


def main(argv: list[str]) -> None:
    if argv[1:]:
        sys.exit(f"Unexpected argument {argv[1]!r}. A config is given as --config={argv[1]}.")
    logging.set_verbosity(logging.WARNING)
    sys.unraisablehook = _report
    try:
        cluster.join()
        train()
    except (jaxdata.DataError, ValueError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    app.run(main, flags_parser=jaxdata.flags.parse)
