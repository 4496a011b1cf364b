"""The one training loop: budget, schedule, mixed precision, best checkpoint, resume."""

from __future__ import annotations

import hashlib
import itertools
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from runtime.errors import CheckError, InputError
from train.checkpoint import Checkpoint, Progress, snapshot
from train.readers.parallel import read_ahead
from train.settings import Settings
from train.team import Team
from train.workspace import Workspace

_CHECKS = 20
_SAVE_EVERY_SECONDS = 20


class Lesson(ABC):
    """What is learnt, and from what. `network` holds every weight that training changes."""

    network: nn.Module
    optimisers: list[torch.optim.Optimizer]
    steps_per_epoch: float
    figure: str
    mixed_precision = True
    spare_cores = 0  # for making batches, where that is nearly as much work as learning from them
    # A small held-out set is noisy, so a later checkpoint wins unless it is worse than the best by more than this.
    tolerance = 0.01

    @abstractmethod
    def batch(self, rng: np.random.Generator, done: float) -> tuple[np.ndarray, ...]:
        """One batch; `done` runs from 0 to 1 over the training. May be called from several threads."""

    @abstractmethod
    def losses(self, *batch: Tensor) -> Iterator[Tensor]:
        """One loss for each of `turns`, which steps before the next loss is asked for."""

    @abstractmethod
    def validate(self) -> float:
        """The figure that picks the weights to keep; higher is better. With an infinite `tolerance` it picks none."""

    @property
    def turns(self) -> list[torch.optim.Optimizer]:
        return self.optimisers

    def schedule(self, done: float) -> None:
        """Set whatever changes over the training, before each step."""
        for group in (group for optimiser in self.optimisers for group in optimiser.param_groups):
            group["lr"] = group.setdefault("initial_lr", group["lr"]) * self.rate(done)

    def rate(self, done: float) -> float:
        """The learning rate as a share of each optimiser's own: a short warm-up, then a cosine."""
        return min(1.0, 0.02 + done / 0.05) * (1 + math.cos(math.pi * done)) / 2


@dataclass(frozen=True)
class Run:
    workspace: Workspace
    team: Team
    say: Callable[[str], None]
    part: int = 0  # a run that trains several networks numbers them, and each has its own checkpoint

    @property
    def checkpoint(self) -> Path:
        return self.workspace.checkpoint(self.part)


def fit(lesson: Lesson, settings: Settings, run: Run, data: object) -> Progress:
    """Train, and leave the best weights in `lesson.network`. `data` is anything whose repr identifies the data."""
    team, network = run.team, lesson.network
    start = team.follow(_starting_point(lesson, settings, run, data) if team.leads else None)
    assert start is not None
    start.restore(network, lesson.optimisers)
    progress, best = start.progress, start.groups.get("best", {})
    steps = math.ceil(settings.epochs * lesson.steps_per_epoch / team.size) if settings.epochs else math.inf

    def share_done(step: int) -> float:
        return min(max(step / steps, progress.seconds / (60 * (settings.minutes or math.inf))), 1.0)

    def make_batch(step: int) -> tuple[np.ndarray, ...]:
        return lesson.batch(np.random.default_rng([settings.seed, team.rank, step]), share_done(step))

    on_gpu = team.device.type == "cuda"
    batches = read_ahead(make_batch, itertools.count(progress.step), 8 if on_gpu else 1)
    scalers = [torch.amp.GradScaler(enabled=on_gpu and lesson.mixed_precision) for _ in lesson.turns]
    started, saved, recent = time.monotonic() - progress.seconds, time.monotonic(), []
    done, affordable = team.follow(share_done(progress.step)), 0.0
    layout = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
    bar = tqdm(desc="training", total=1.0, initial=done, bar_format=layout, disable=None if team.leads else True)
    with bar, closing(batches), _sparing(lesson.spare_cores):
        while done < 1:
            lesson.schedule(done)
            waiting = time.monotonic()
            batch = [torch.from_numpy(array).to(team.device) for array in next(batches)[1].result()]
            progress.data_seconds += time.monotonic() - waiting
            recent.append(_step(lesson, batch, scalers, team))
            progress.step, progress.seconds = progress.step + 1, time.monotonic() - started
            before, done = done, team.follow(share_done(progress.step))
            bar.update(done - before)
            if not team.leads:
                continue
            # A check after every few steps would cost more than the steps themselves.
            due = int(done * _CHECKS) > int(before * _CHECKS) and len(recent) >= 10 and progress.seconds >= affordable
            if done == 1 or due:
                if _check(lesson, progress, float(torch.stack(recent).mean())):
                    best = snapshot(network)
                recent.clear()
                if settings.minutes:  # the checks may have a tenth of the time
                    affordable = progress.seconds + 10 * (time.monotonic() - started - progress.seconds)
                bar.set_postfix_str(figure := f"{lesson.figure} {progress.history[-1][2]:.3f}")
                if bar.disable:  # not a terminal
                    run.say(f"{done:4.0%} {figure}")
            if done == 1 or time.monotonic() - saved > _SAVE_EVERY_SECONDS:
                Checkpoint.take(progress, network, best, lesson.optimisers).write(run.checkpoint)
                saved = time.monotonic()
    if team.leads:
        if not best:
            run.checkpoint.unlink()
            raise CheckError("training diverged: the network's weights are not finite; try another --seed")
        network.load_state_dict(best)
    network.eval()
    return progress


@contextmanager
def _sparing(cores: int) -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, threads - cores))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _starting_point(lesson: Lesson, settings: Settings, run: Run, data: object) -> Checkpoint:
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
    return Checkpoint.take(Progress(fingerprint), lesson.network, {}, [])


def _step(lesson: Lesson, batch: list[Tensor], scalers: list[torch.amp.GradScaler], team: Team) -> Tensor:
    if not lesson.network.training:
        lesson.network.train()
    losses, values = lesson.losses(*batch), []
    for optimiser, scaler in zip(lesson.turns, scalers, strict=True):
        with torch.autocast(team.device.type, enabled=scaler.is_enabled()):
            loss = next(losses)
        optimiser.zero_grad()
        scaler.scale(loss).backward()
        team.average_gradients(optimiser)
        scaler.step(optimiser)
        scaler.update()
        values.append(loss.detach())
    return values[0]


def _check(lesson: Lesson, progress: Progress, loss: float) -> bool:
    """Record the held-out figure, and say whether these weights are the ones to keep."""
    lesson.network.eval()
    with torch.no_grad():
        figure = lesson.validate()
    highest = max((earlier for *_, earlier in progress.history), default=-math.inf)
    progress.history.append((progress.step, loss, figure))
    finite = all(tensor.isfinite().all() for tensor in lesson.network.state_dict().values())
    if keep := finite and not figure < highest - lesson.tolerance:
        progress.best_step = progress.step
    return keep
