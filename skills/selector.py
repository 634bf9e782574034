"""Chooses the few slots that matter to the task."""

from abc import ABC, abstractmethod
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


@dataclass(frozen=True)
class Selection:
    """A decision, with the evidence that a trace needs to explain it."""

    index: Int[Tensor, "batch places"]
    """The winners, best first. A place left empty holds the number of slots."""
    scores: Scores
    chosen: Float[Tensor, "batch places width"]
    """All that the router and the head get of the scene. Zeros where a place is empty."""
    log_probs: Float[Tensor, "batch places slots+1"] | None = None
    """Each place's odds, given the places before it. The last option is to stay empty."""


class Selector(nn.Module, ABC):
    places: int

    @abstractmethod
    def forward(
        self, slots: Slots, allowed: Allowed, task: Task, luck: Scores, progress: float = 1.0
    ) -> Selection:
        """`luck` is uniform noise; `progress` runs from 0 to 1 over a training stage."""


class TopK(Selector):
    """Passes on the k best slots among those that score above zero."""

    def __init__(
        self, slot_width: int, task_width: int, *, k: int, relaxed: float, width: int = 64
    ) -> None:
        super().__init__()
        self.places, self.relaxed = k, relaxed
        self.slot = mlp(slot_width, width, width)
        self.task = mlp(task_width, 2 * width, width)

    def forward(
        self, slots: Slots, allowed: Allowed, task: Task, luck: Scores, progress: float = 1.0
    ) -> Selection:
        fit = (self.slot(slots).float() * self.task(task).float()[:, None]).mean(-1)
        scores = (8 * fit).clamp(min=BARRED / 2).masked_fill(~allowed, BARRED)
        options, remaining = F.pad(slots, (0, 0, 0, 1)), F.pad(scores, (0, 1))
        picks, gates, log_probs = [], [], []
        for _ in range(self.places):
            picks.append(remaining.argmax(-1))
            log_probs.append(remaining.log_softmax(-1))
            if progress < self.relaxed:
                # A hard choice from the start never tells the scorer what it passed over.
                temperature = 1 - 0.8 * progress / self.relaxed
                gate = (remaining / temperature).softmax(-1)
                discount = (1 - gate).clamp(min=1e-12).log()
            else:
                gate = straight_through(picks[-1], log_probs[-1].exp())
                discount = 2 * BARRED * gate.detach()
            gates.append(gate)
            remaining = remaining + F.pad(discount[:, :-1], (0, 1))
        with torch.autocast(slots.device.type, enabled=False):
            chosen = torch.stack(gates, 1) @ options
        return Selection(torch.stack(picks, 1), scores, chosen, torch.stack(log_probs, 1))


class AtRandom(Selector):
    """A baseline that ignores the task. With as many places as slots, it passes them all."""

    def __init__(self, places: int) -> None:
        super().__init__()
        self.places = places

    def forward(
        self, slots: Slots, allowed: Allowed, task: Task, luck: Scores, progress: float = 1.0
    ) -> Selection:
        scores = luck.masked_fill(~allowed, BARRED)
        index = scores.topk(self.places).indices
        index = index.masked_fill(~allowed.gather(1, index), slots.shape[1])
        chosen = F.pad(slots, (0, 0, 0, 1)).take_along_dim(index[..., None], dim=1)
        return Selection(index, scores, chosen)
