"""The loop: train, evaluate, save, and stop when told to."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence

import jax
import jax.numpy as jnp
import tqdm

import jaxdata

from .checkpoints import Workdir
from .cluster import from_each, on_sigterm, say
from .config import TrainConfig
from .model import ModelBuilder, build_model
from .trainer import Batch, State, Trainer, check_loaders

# Reading the loss waits for the devices, so it is done only after so many steps, as is stopping.
# A loop's step is two dispatches. With over 32 queued, `next` blocks as if data were late, and
# several CPU devices can deadlock.
STEPS_IN_A_LOOP = 15
STEPS_IN_A_SCAN = 100


class Meter:
    """The progress bar: loss, images per second and the share of time spent waiting for data."""

    def __init__(self, step: int, steps: int, batch_rows: int) -> None:
        self.bar = tqdm.tqdm(
            initial=step,
            total=steps,
            bar_format="{percentage:3.0f}%|{bar}| {remaining} left{postfix}",
            mininterval=1,
            leave=False,
            disable=jax.process_index() > 0 or None,  # None shows it only on a terminal.
        )
        self.batch_rows = batch_rows
        self.restart()

    def restart(self) -> None:
        self.steps = 0
        self.seconds = 0.0
        self.waited = 0.0

    def timed(self, batches: Iterator[Batch]) -> Batch:
        start = time.perf_counter()
        batch = next(batches)
        self.waited += time.perf_counter() - start
        return batch

    def update(self, steps: int, seconds: float, state: State) -> dict[str, float]:
        self.steps += steps
        self.seconds += seconds
        total, count = state["loss"].tolist()
        loss = total / count
        speed = self.steps * self.batch_rows / self.seconds
        share = self.waited / self.seconds
        self.bar.set_postfix_str(
            f"loss {loss:.3f}, {speed:,.0f} images/s, {share:.1%} waiting for data", False
        )
        self.bar.update(steps)
        return {"train_loss": loss, "images_per_second": speed, "data_wait_fraction": share}


def brief(value: float) -> str:
    return f"{value:.4f}" if value < 100 and value % 1 else f"{value:.0f}"


def line_of(metrics: dict[str, float]) -> str:
    return "  ".join(f"{name} {brief(value)}" for name, value in metrics.items())


def suits_scan(loader: jaxdata.Loader) -> bool:
    """Only rows on accelerators do. On the CPU, XLA's convolutions are slower inside a loop."""
    return loader.residency in ("device", "sharded") and jax.default_backend() != "cpu"


def stop() -> None:
    sys.exit(128 + signal.SIGTERM)


def train(
    config: TrainConfig,
    load_data: Callable[[], tuple[jaxdata.Loader, jaxdata.Loader]],
    build_model: ModelBuilder = build_model,
    flag_lines: Sequence[str] = (),
) -> dict[str, float]:
    """Trains a model, or goes on from the last checkpoint, and returns its evaluation's metrics.

    Args:
        config: The model, the optimizer and the length of the run.
        load_data: Returns the loaders for training and for evaluation. It is called once the work
            folder is known to be usable, since it may have to download.
        build_model: A function of `config`, the images' shape and the number of classes.
        flag_lines: What to keep in the work folder as `flags.cfg`.
    """
    preempted = threading.Event()
    # There is nothing to save yet, but a process that left alone would make the others crash.
    with on_sigterm(stop if jax.process_count() == 1 else preempted.set):
        workdir = Workdir(str(config.workdir), config, flag_lines) if config.workdir else None
        loader, test = load_data()
        check_loaders(loader, test, config)
        steps = config.steps or config.epochs * len(loader)
        trainer = Trainer(config, build_model, loader, steps)
    every = config.checkpoint_every or len(loader)
    scan = suits_scan(loader) if config.scan is None else config.scan
    with on_sigterm(preempted.set), loader.stream(pad_remainder=True) as batches:
        say(repr(loader))
        state = trainer.initial()
        if workdir:
            state = workdir.resume(state, batches, loader, steps)
        step = batches.get_state()["step"]
        if step >= steps:
            scores = trainer.evaluate(state, test)
            say(f"The run is finished. {line_of(scores)}")
            return scores
        meter = Meter(step, steps, loader.element_spec["mask"].size)
        while step < steps:
            epoch_end = min(steps, step - step % len(loader) + len(loader))
            save_at = min(epoch_end, step - step % every + every)
            count = min(save_at - step, STEPS_IN_A_SCAN if scan else STEPS_IN_A_LOOP)
            start = time.perf_counter()
            if scan:
                state = trainer.scan(state, loader.on_device(), step, count)
                batches.set_state(batches.get_state() | {"step": step + count})
            else:
                for _ in range(count):
                    state = trainer.step(state, meter.timed(batches))
            jax.block_until_ready(state)
            step += count
            progress = meter.update(count, time.perf_counter() - start, state)
            metrics = None
            if step == epoch_end:
                scores = trainer.evaluate(state, test)
                metrics = {"step": step, "epoch": step / len(loader), **progress, **scores}
                say(line_of(metrics))
                state["loss"] = jnp.zeros_like(state["loss"])
                meter.restart()
            stopping = any(from_each(preempted.is_set())) and step < steps
            if workdir and (step == save_at or stopping):
                workdir.save(state, batches, metrics)
            if stopping:
                meter.bar.close()
                say(f"Stopped at step {step}, {'saved' if workdir else 'with no --workdir'}")
                stop()
        meter.bar.close()
    return scores
