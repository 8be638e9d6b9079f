"""The training loop."""

import logging
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field

import numpy as np
import torch

from dtformer.data.dataset import Dataset, sample
from dtformer.data.negatives import Negatives
from dtformer.network import DTFormer
from dtformer.network.eager import candidate_logits, torch_threads
from dtformer.progress import progress_bar
from dtformer.settings import Settings, TrainingSettings
from dtformer.training.checkpoints import Checkpoints
from dtformer.training.processes import Processes
from dtformer.training.step import Trainer, candidate_loss
from dtrt.arrays import Ints
from dtrt.errors import InputError

_BYTES_PER_THREAD = 2**24
_SECONDS_BETWEEN_CHECKPOINTS = 60.0
_log = logging.getLogger(__name__)


@dataclass
class _Progress:
    """With the trainer's tensors, all that a run needs to go on as if it had never stopped.

    It holds no random state: each epoch and each step seeds its own.
    """

    steps: int = 0
    epoch_edges: int = 0
    epoch_loss: float = 0.0
    seconds: float = 0.0
    curve: list[dict[str, float]] = field(default_factory=list)
    finished: bool = False


def fit(
    data: Dataset, settings: Settings, processes: Processes, checkpoints: Checkpoints, progress: bool
) -> tuple[DTFormer, list[dict[str, float]]]:
    """The network with the weights that did best on validation edges, and each epoch's losses."""
    with _reproducible(settings.training.seed, processes.device):
        run = _Run(data, settings, processes, checkpoints)
        while not run.at.finished:
            run.epoch(progress)
    return run.trainer.best.eval(), run.at.curve


class _Run:
    def __init__(
        self, data: Dataset, settings: Settings, processes: Processes, checkpoints: Checkpoints
    ) -> None:
        self._data = data
        self._settings = settings.training
        self._processes = processes
        self._checkpoints = checkpoints
        training = settings.training
        rng = np.random.default_rng([training.seed, 0])
        self._validation = Negatives(data, data.validation, training.negatives, training.hard_negatives).draw(
            sample(data.validation, training.validation_edges, rng), rng
        )
        self.trainer = Trainer(data, settings, processes)
        self.at = _Progress()
        if checkpoints.resumed:
            tensors, facts = checkpoints.resumed
            self.trainer.restore(tensors)
            self.at = _Progress(**{name: facts[name] for name in vars(self.at)})
            if processes.leads:
                _log.info("Resuming after %d epochs and %d steps in all.", len(self.at.curve), self.at.steps)
        self._saved = time.monotonic()

    def epoch(self, shown: bool) -> None:
        at, training = self.at, self._settings
        rng = np.random.default_rng([training.seed, 4, len(at.curve)])
        positions = _epoch_positions(self._data.training, training, rng)
        with progress_bar(f"Epoch {len(at.curve) + 1}", len(positions), shown) as bar:
            bar.update(at.epoch_edges)
            batch_bytes = training.batch_edges * (1 + training.negatives) * self.trainer.best.pair_bytes
            # Splitting small operations among threads gains nothing, and loses much on a busy machine.
            with torch_threads(max(batch_bytes // _BYTES_PER_THREAD, 1)):
                while len(batch := positions[at.epoch_edges : at.epoch_edges + training.batch_edges]):
                    at.epoch_loss += self._processes.total(self.trainer.step(at.steps, batch)) * len(batch)
                    at.steps += 1
                    at.epoch_edges += len(batch)
                    bar.update(len(batch))
                    if time.monotonic() - self._saved > _SECONDS_BETWEEN_CHECKPOINTS:
                        self._save()
            training_loss = at.epoch_loss / len(positions)
            loss = self._validation_loss()
            bar.set_postfix_str(f"loss {training_loss:.4f}, validation {loss:.4f}", refresh=False)

        at.curve.append({"training_loss": training_loss, "validation_loss": loss})
        epoch = len(at.curve)
        best = best_epoch(at.curve)
        if not math.isfinite(loss + training_loss):
            raise InputError(f"Training diverged in epoch {epoch}. Lower the learning_rate setting.")
        if best == epoch:
            self.trainer.best.load_state_dict(self.trainer.averaged.state_dict())
        next_ends = (at.seconds + time.monotonic() - self._saved) / 60 * (epoch + 1) / epoch
        out_of_time = self._processes.total(0 < training.minutes < next_ends) > 0
        at.finished = epoch == training.epochs or epoch - best >= training.patience or out_of_time
        at.epoch_edges, at.epoch_loss = 0, 0.0
        self._save()

    def _validation_loss(self) -> float:
        rows, weight = self._processes.share(len(self._validation.src))
        lists = self._validation.only(rows)
        logits = candidate_logits(self.trainer.averaged, self._data.features, lists) - lists.log_boost
        return self._processes.total(candidate_loss(torch.from_numpy(logits), self._settings).item() * weight)

    def _save(self) -> None:
        now = time.monotonic()
        self.at.seconds += now - self._saved
        self._saved = now
        self._checkpoints.save(self.trainer.tensors(), asdict(self.at))


def best_epoch(curve: list[dict[str, float]]) -> int:
    return 1 + int(np.argmin([epoch["validation_loss"] for epoch in curve]))


def _epoch_positions(split: range, settings: TrainingSettings, rng: np.random.Generator) -> Ints:
    """Distinct training edges in random order, an edge's chance growing as position ** recent_bias."""
    count = settings.epoch_size(len(split))
    if count == len(split):
        return rng.permutation(len(split))
    arrivals = np.log(rng.exponential(size=len(split))) - settings.recent_bias * np.log(
        np.arange(1, len(split) + 1)
    )
    return rng.permutation(np.sort(arrivals.argpartition(count)[:count]))


@contextmanager
def _reproducible(seed: int, device: torch.device) -> Iterator[None]:
    """Seed PyTorch, and leave the caller's random state and flags as they were."""
    on_gpu = device.type == "cuda"
    deterministic = torch.are_deterministic_algorithms_enabled()
    with torch.random.fork_rng(devices=[device] if on_gpu else []):
        torch.manual_seed(seed)
        if on_gpu:
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            torch.use_deterministic_algorithms(True)
        try:
            yield
        finally:
            if on_gpu:
                torch.use_deterministic_algorithms(deterministic)
