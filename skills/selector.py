"""The selector chooses the few slots that matter to the task. `dwell_time.py` has its loss."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from skills.choice import straight_through
from skills.layers import mlp

Slots = Float[Tensor, "batch slots width"]
Allowed = Bool[Tensor, "batch slots"]
Task = Float[Tensor, "batch task"]
Scores = Float[Tensor, "batch slots"]

BARRED = -100.0
"""The score of a slot that is empty or was dropped."""
SCORE_LIMIT = 40.0
"""Scores are squashed to within this, so that no allowed slot can sink to `BARRED`."""
LAST_RESORT = -80.0
"""The score of selecting nothing when that is not wanted. It beats only the barred slots."""
SCORE_GAIN = 8
"""Multiplies the mean product of a slot's and the task's embeddings, which starts near zero."""


@dataclass(frozen=True)
class Selection:
    """The selected slots, with the scores that a trace needs to explain the choice."""

    index: Int[Tensor, "batch selected"]
    """The selected slots' indices, best first. The number of slots stands for "none"."""
    scores: Scores
    gate: Float[Tensor, "batch selected slots"]
    """One-hot rows, or zeros where none is selected. Early in training they may be mixtures."""
    log_probs: Float[Tensor, "batch selected slots+1"] | None = None
    """The distribution of each pick, given the earlier picks. The last option is to pick none."""

    @staticmethod
    def joined(parts: "Sequence[Selection]") -> "Selection":
        """Concatenates several selections from the same slots, such as one for each camera."""
        log_probs = [part.log_probs for part in parts if part.log_probs is not None]
        return Selection(
            torch.cat([part.index for part in parts], 1),
            torch.stack([part.scores for part in parts]).amax(0),
            torch.cat([part.gate for part in parts], 1),
            torch.cat(log_probs, 1) if log_probs else None,
        )

    def take(self, slots: Slots) -> Float[Tensor, "batch selected width"]:
        """Gathers the selected slots. No other slot reaches the router or the head."""
        with torch.autocast(slots.device.type, enabled=False):
            return self.gate @ slots


class Selector(nn.Module, ABC):
    k: int
    """How many slots it selects."""

    @abstractmethod
    def forward(
        self, slots: Slots, allowed: Allowed, task: Task, noise: Scores, progress: float = 1.0
    ) -> Selection:
        """`noise` is uniform noise; `progress` runs from 0 to 1 over a training stage."""


class TopK(Selector):
    """Passes on the k best slots. With `empty`, only those that score above zero."""

    def __init__(
        self,
        slot_width: int,
        task_width: int,
        *,
        k: int,
        empty: bool,
        relaxed: float,
        exploration: float,
        temperature: list[float],
        noise: list[float],
        width: int = 64,
    ) -> None:
        super().__init__()
        self.k, self.relaxed, self.exploration = k, relaxed, exploration
        self.temperature, self.noise = temperature, noise
        self.vacancy = 0.0 if empty else LAST_RESORT
        self.slot = mlp(slot_width, width, width)
        self.task = mlp(task_width, 2 * width, width)

    def score(self, slots: Slots, allowed: Allowed, task: Task) -> Scores:
        """Scores each slot's relevance to the task."""
        fit = SCORE_GAIN * (self.slot(slots).float() * self.task(task).float()[:, None]).mean(-1)
        return (SCORE_LIMIT * (fit / SCORE_LIMIT).tanh()).masked_fill(~allowed, BARRED)

    def forward(
        self, slots: Slots, allowed: Allowed, task: Task, noise: Scores, progress: float = 1.0
    ) -> Selection:
        scores = remaining = self.score(slots, allowed, task)
        if self.training:
            deviation = self._annealed(self.noise, progress) ** 0.5
            remaining = scores + deviation * torch.randn_like(scores)
        remaining = F.pad(remaining, (0, 1), value=self.vacancy)
        temperature = self._annealed(self.temperature, progress)
        picks, gates, log_probs = [], [], []
        for _ in range(self.k):
            picks.append(remaining.argmax(-1))
            log_probs.append(remaining.log_softmax(-1))
            gate = (remaining / temperature).softmax(-1)
            if progress < self.relaxed:
                # A hard choice from the start would give no gradient for the slots it skips.
                discount = (1 - gate).clamp(min=1e-12).log()
            else:
                gate = straight_through(picks[-1], gate)
                discount = 2 * BARRED * gate.detach()
            gates.append(gate[:, :-1])
            remaining = remaining + F.pad(discount[:, :-1], (0, 1))
        return Selection(
            torch.stack(picks, 1), scores, torch.stack(gates, 1), torch.stack(log_probs, 1)
        )

    def entropy_loss(self, scores: Scores, progress: float) -> Tensor:
        """Negative entropy, against locking on to one slot. It fades out during exploration."""
        return -self._annealed([1, 0], progress) * _entropy(scores.softmax(-1)).mean()

    def information_loss(
        self, scores: Scores, slots: Slots, allowed: Allowed, task: Task
    ) -> Tensor:
        """The negative Jensen-Shannon divergence between the selections in two scenes.

        It keeps the selector from choosing by the task alone.
        """
        here = scores.softmax(-1)
        there = self.score(slots.roll(1, 0), allowed.roll(1, 0), task).softmax(-1)
        return ((_entropy(here) + _entropy(there)) / 2 - _entropy((here + there) / 2)).mean()

    def _annealed(self, ends: list[float], progress: float) -> float:
        return ends[0] + (ends[1] - ends[0]) * min(1, progress / self.exploration)


class AtRandom(Selector):
    """A baseline that selects `k` slots at random, whatever the task."""

    def __init__(self, k: int) -> None:
        super().__init__()
        self.k = k

    def forward(
        self, slots: Slots, allowed: Allowed, task: Task, noise: Scores, progress: float = 1.0
    ) -> Selection:
        scores = noise.masked_fill(~allowed, BARRED)
        index = scores.topk(self.k).indices
        index = index.masked_fill(~allowed.gather(1, index), slots.shape[1])
        return Selection(index, scores, F.one_hot(index, slots.shape[1] + 1)[..., :-1].float())


class ProgressScore(nn.Module):
    """Estimates from the selected slots how much of a task is done. Planning ranks chunks by it."""

    def __init__(self, selected_width: int, task_width: int, width: int = 64) -> None:
        super().__init__()
        self.task = nn.Linear(task_width, width // 4)
        self.score = mlp(selected_width + width // 4, width, 1)

    def forward(
        self, selected: Float[Tensor, "batch selected width"], task: Task
    ) -> Float[Tensor, " batch"]:
        return self.score(torch.cat([selected.flatten(1), self.task(task)], -1))[:, 0].float()


def _entropy(probs: Scores) -> Tensor:
    return -(probs * probs.clamp(min=1e-12).log()).sum(-1)
