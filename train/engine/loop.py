"""The one training loop: budget, schedule, mixed precision, best checkpoint, resume."""

from __future__ import annotations

import hashlib
import itertools
import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from runtime.errors import CheckError, InputError
from runtime.media.parallel import read_ahead
from train.engine.checkpoint import Checkpoint, Progress, snapshot
from train.engine.distributed import ProcessGroup
from train.engine.task import TrainingTask
from train.engine.workspace import Workspace
from train.settings import Settings

_VALIDATIONS, _FEWEST_STEPS = 20, 10  # at most so many in a run, with at least so many steps between two
_VALIDATION_SHARE = 0.1  # of a run that is limited by time
_GPU_LOADERS = 8  # threads that make batches; on a CPU, they would take the cores that train
_BAR_FORMAT = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
_SAVE_EVERY_SECONDS = 20


@dataclass(frozen=True)
class TrainingRun:
    workspace: Workspace
    processes: ProcessGroup
    say: Callable[[str], None]
    part: int = 0  # a run that trains several networks numbers them, and each has its own checkpoint

    @property
    def checkpoint(self) -> Path:
        return self.workspace.checkpoint(self.part)


def fit(task: TrainingTask, settings: Settings, run: TrainingRun, data: object) -> Progress:
    """Train, and leave the best weights in `task.network`. `data` is anything whose repr identifies the data."""
    processes = run.processes
    start = processes.broadcast(_starting_point(task, settings, run, data) if processes.is_main else None)
    assert start is not None
    start.restore(task.network, task.optimisers)
    progress, keeper = start.progress, _Keeper(task, start, run, timed=bool(settings.minutes))
    steps = math.ceil(settings.epochs * task.steps_per_epoch / processes.size) if settings.epochs else math.inf
    seconds = 60 * (settings.minutes or math.inf)

    def share_done(step: int) -> float:
        return min(max(step / steps, progress.seconds / seconds), 1.0)

    def make_batch(step: int) -> tuple[np.ndarray, ...]:
        return task.batch(np.random.default_rng([settings.seed, processes.rank, step]), share_done(step))

    on_gpu = processes.device.type == "cuda"
    batches = read_ahead(make_batch, itertools.count(progress.step), _GPU_LOADERS if on_gpu else 1)
    scalers = [torch.amp.GradScaler(enabled=on_gpu and task.mixed_precision) for _ in task.turns]
    started = time.monotonic() - progress.seconds
    done = processes.broadcast(share_done(progress.step))
    hidden = None if processes.is_main else True  # None hides it where there is no terminal
    bar = tqdm(desc="training", total=1.0, initial=done, bar_format=_BAR_FORMAT, disable=hidden)
    with bar, closing(batches), _sparing(task.spare_cores):
        while done < 1:
            task.schedule(done)
            waiting_since = time.monotonic()
            _, arrays = next(batches)
            batch = [torch.from_numpy(array).to(processes.device) for array in arrays.result()]
            progress.data_seconds += time.monotonic() - waiting_since
            loss = _step(task, batch, scalers, processes)
            progress.step, progress.seconds = progress.step + 1, time.monotonic() - started
            before, done = done, processes.broadcast(share_done(progress.step))
            bar.update(done - before)
            if processes.is_main and (news := keeper.after_step(loss, before, done)):
                bar.set_postfix_str(news)
                if bar.disable:
                    run.say(f"{done:4.0%} {news}")
    if processes.is_main:
        keeper.load_best()
    task.network.eval()
    return progress


class _Keeper:
    """Validates now and then, keeps the best weights, and saves the run."""

    def __init__(self, task: TrainingTask, start: Checkpoint, run: TrainingRun, timed: bool) -> None:
        self._task, self._progress, self._run, self._timed = task, start.progress, run, timed
        self._best = start.groups.get("best", {})
        self._losses: list[Tensor] = []  # since the last validation
        self._saved_at = time.monotonic()
        self._next_validation_seconds = 0.0

    def after_step(self, loss: Tensor, done_before: float, done: float) -> str:
        """The validation's result in words, if there was one."""
        self._losses.append(loss)
        passed_a_mark = int(done * _VALIDATIONS) > int(done_before * _VALIDATIONS)
        affordable = len(self._losses) >= _FEWEST_STEPS and self._progress.seconds >= self._next_validation_seconds
        news = self._validate() if done == 1 or (passed_a_mark and affordable) else ""
        if done == 1 or time.monotonic() - self._saved_at > _SAVE_EVERY_SECONDS:
            Checkpoint.take(self._progress, self._task.network, self._best, self._task.optimisers).write(
                self._run.checkpoint
            )
            self._saved_at = time.monotonic()
        return news

    def load_best(self) -> None:
        if not self._best:
            self._run.checkpoint.unlink()
            raise CheckError("training diverged: the network's weights are not finite; try another --seed")
        self._task.network.load_state_dict(self._best)

    def _validate(self) -> str:
        task, progress, started = self._task, self._progress, time.monotonic()
        task.network.eval()
        with torch.no_grad():
            value = task.validate()
        highest = max((earlier for *_, earlier in progress.history), default=-math.inf)
        progress.history.append((progress.step, float(torch.stack(self._losses).mean()), value))
        self._losses.clear()
        clearly_worse = value < highest - task.tolerance
        if not clearly_worse and all(tensor.isfinite().all() for tensor in task.network.state_dict().values()):
            self._best, progress.best_step = snapshot(task.network), progress.step
        if self._timed:
            self._next_validation_seconds = progress.seconds + (time.monotonic() - started) / _VALIDATION_SHARE
        return f"{task.metric} {value:.3f}"


@contextmanager
def _sparing(cores: int) -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, threads - cores))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _starting_point(task: TrainingTask, settings: Settings, run: TrainingRun, data: object) -> Checkpoint:
    fingerprint = hashlib.sha256(repr((settings, data)).encode()).hexdigest()
    if run.checkpoint.exists():
        checkpoint = Checkpoint.read(run.checkpoint)
        if checkpoint.progress.fingerprint == fingerprint:
            run.say(f"Resuming the interrupted run at step {checkpoint.progress.step}.")
            return checkpoint
        if not run.workspace.overwrite:
            raise InputError(
                f"{run.workspace.path}: holds an interrupted run with other data or settings; "
                "repeat that command to resume it, or pass --overwrite"
            )
    return Checkpoint.take(Progress(fingerprint), task.network, {}, [])


def _step(
    task: TrainingTask, batch: list[Tensor], scalers: list[torch.amp.GradScaler], processes: ProcessGroup
) -> Tensor:
    if not task.network.training:
        task.network.train()
    losses, values = task.losses(*batch), []
    for optimiser, scaler in zip(task.turns, scalers, strict=True):
        with torch.autocast(processes.device.type, enabled=scaler.is_enabled()):
            loss = next(losses)
        optimiser.zero_grad()
        scaler.scale(loss).backward()
        processes.average_gradients(optimiser)
        scaler.step(optimiser)
        scaler.update()
        values.append(loss.detach())
    return values[0]
