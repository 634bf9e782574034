"""The latest decisions, each weighted by how much better than expected it turned out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from scipy.signal import lfilter
from scipy.stats import norm, rankdata
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils._pytree import tree_leaves, tree_map

from composer.policy.observation import History, Observation
from composer.recipe.stages import Stage
from composer.training.batches import Batch
from composer.training.rewards.tries import Try
from perception.text import Language

MOST_BYTES = 10**9
"""The oldest decisions are forgotten beyond this."""
TEMPERATURE, MOST_ADVANTAGE = 0.5, 1.5
"""A decision's weight is exp(advantage / temperature). Advantages are first ranked, and given
the values of a standard normal. One rare large reward would otherwise hide all the small ones."""


def discounted(values: np.ndarray, factor: float) -> np.ndarray:
    """At each place, the sum of the values from there on, each `factor` times the one before."""
    return lfilter([1], [1, -factor], values[::-1])[::-1].astype(np.float32)


def advantages(
    rewards: np.ndarray, values: np.ndarray, discount: float, decay: float
) -> np.ndarray:
    """Generalised advantage estimation. Without a critic yet, only the return says anything."""
    surprises = rewards + discount * np.append(values[1:], 0) - values
    return discounted(surprises, discount * (decay if values.any() else 1))


class Experience:
    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.rows: dict[str, Any] = {}
        self.language: dict[str, list[Tensor]] = {}

    def add(self, tries: Sequence[Try]) -> None:
        """Adds a round. Its weights are settled now, by values that have not been trained on it.

        A critic soon knows each episode's outcome by heart, and then finds no advantage in any.
        """
        for one in tries:
            self.language |= tree_map(torch.tensor, one.language)
        stage = self.stage
        number = {said: index for index, said in enumerate(self.language)}

        def rows_of(one: Try) -> dict[str, Any]:
            reward, value = one.decisions["reward"], one.decisions["value"]
            return one.decisions | {
                "returns": discounted(reward, stage.discount),
                "advantage": advantages(reward, value, stage.discount, stage.trace_decay),
                "is_last": np.arange(len(reward)) == len(reward) - 1,
                "said": np.array([number[said] for said in one.instructions]),
            }

        new = tree_map(lambda *parts: torch.from_numpy(np.concatenate(parts)), *map(rows_of, tries))
        new["weight"] = _weights(new["advantage"], new["is_corrected"], new["is_held"])
        room = MOST_BYTES // sum(part[0].nbytes for part in tree_leaves(new))
        kept = max(min(room, stage.memory), len(new["weight"]))
        joined = tree_map(lambda *parts: torch.cat(parts), self.rows, new) if self.rows else new
        self.rows = tree_map(lambda part: part[-kept:].clone(), joined)

    def batch(self, size: int, rng: np.random.Generator) -> Batch:
        """Decisions to imitate, drawn by their weights, and some drawn evenly for the critic.

        With action values, all are drawn evenly, each with the decision before it.
        """
        chance = self.rows["weight"].numpy()
        even = rng.integers(len(chance), size=size)
        if self.stage.losses.action_value:
            return self._rows((even + 1) % len(chance)) | {"earlier": self._rows(even)}
        imitated = rng.choice(len(chance), size, p=chance / chance.sum())
        return self._rows(imitated) | {"valued": self._rows(even)}

    def state(self) -> dict[str, Any]:
        """What a checkpoint holds of it."""
        return {name: value for name, value in vars(self).items() if name != "stage"}

    def _rows(self, index: np.ndarray) -> Batch:
        rows = torch.from_numpy(index)
        batch = tree_map(lambda part: part.index_select(0, rows), self.rows)
        seen, said = batch["observation"], batch["said"].unique(return_inverse=True)
        table = list(self.language.values())
        history = History(**seen["history"]) if "history" in seen else None
        parts = zip(*(table[number] for number in said[0].tolist()), strict=True)
        return batch | {
            "observation": Observation(**seen | {"history": history}),
            "state": seen["state"],
            "previous_action": seen["previous_action"],
            "language": Language(*(pad_sequence(list(part), True)[said[1]] for part in parts)),
        }


def _weights(advantage: Tensor, is_corrected: Tensor, is_held: Tensor) -> Tensor:
    """A person's correction gets the most, and a hold, which no head chose, hardly any."""
    scaled = torch.from_numpy(norm.ppf((rankdata(advantage.numpy()) - 0.5) / len(advantage)))
    scaled = scaled.clamp(max=MOST_ADVANTAGE).masked_fill(is_corrected, MOST_ADVANTAGE)
    weights = (scaled / TEMPERATURE).exp().masked_fill(is_held, 0) + 1e-6
    return weights / weights.mean()
