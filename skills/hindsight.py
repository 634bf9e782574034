"""Teaches the selector from where the demonstration went, with no object labels.

The object that matters is the one whose starting position tells where the robot goes. Each place
answers for its own part of the episode, so for "put this on that" the first place learns "this" and
the second "that". Every slot is tried in every place: a far clearer signal than the action loss.
"""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from skills.selector import BARRED, Selection, Task

WAYPOINTS_PER_PLACE = 2
SHARPNESS = 10.0
"""How many independent numbers a place's waypoints count as; a state's columns overlap."""
RENT = 0.5
"""Nats that a slot must explain to be worth a place after the first."""
OPEN_MIND = 0.15
"""For this share of a stage the scores do not bias the evidence, or early guesses would stick."""


class Hindsight(nn.Module):
    """The path model is linear on purpose: a flexible one uses any slot as a lottery ticket."""

    def __init__(self, task_width: int, state_width: int, places: int) -> None:
        super().__init__()
        path_width = WAYPOINTS_PER_PLACE * state_width
        self.projection = nn.Parameter(torch.zeros(places, 2, path_width))
        self.log_scale = nn.Parameter(torch.zeros(places, 1, path_width))
        self.offset = nn.Linear(task_width, places * path_width)

    def forward(
        self,
        selection: Selection,
        origins: Float[Tensor, "batch slots 2"],
        task: Task,
        waypoints: Float[Tensor, "batch waypoints state"],
        progress: float,
    ) -> Tensor:
        """One step of expectation-maximisation. `origins` are where the slots' objects started."""
        assert selection.log_probs is not None
        log_probs, (batch, places) = selection.log_probs, selection.index.shape
        # A place left empty says that the robot stays with the first place's object.
        first = F.pad(origins, (0, 0, 0, 1)).take_along_dim(selection.index[:, :1, None], dim=1)
        options = torch.cat([origins, first], 1)[:, None]
        # The factors suit each parameter's pace to the policy's learning rate.
        offset = self.offset(0.1 * task.detach()).view(batch, places, 1, -1)
        error = options @ (3 * self.projection) + offset - waypoints.view(batch, places, 1, -1)
        scale = 0.05 + (3 * self.log_scale - 1).exp()
        fit = -SHARPNESS * (error.abs() / scale + scale.log()).mean(-1)

        with torch.no_grad():
            evidence = fit.masked_fill(log_probs < 0.9 * BARRED, -1e4)
            evidence[:, 1:, :-1] -= RENT
            evidence[:, 0, -1] = -1e3
            belief = (evidence + (progress > OPEN_MIND) * log_probs).softmax(-1)
        return -(belief * (log_probs + fit)).sum(-1).mean()
