"""Starts a policy from the trained one that `init` names."""

import hashlib
from typing import NamedTuple

import numpy as np
import torch

from composer.data.cache import FrameCache
from composer.policy.config import WEIGHTS, policy_folder
from composer.policy.model import Policy
from composer.policy.normalizer import Normalizer
from composer.policy.spec import Spec
from composer.policy.weights import load_policy
from composer.recipe.schema import Recipe
from composer.system.errors import InputError
from perception.text import TextEncoder

KEPT = ("skills", "prompt_width", "vocabulary", "state_periods", "action_periods")
"""The fields of the spec that the weights were trained for."""
REMEMBERED = ("fps", "state_names", "action_names", "has_language")
"""These are kept where the new data says nothing of them."""
OTHER_UNITS = 20
"""Data whose columns mostly span this many times more or less has other units."""


class WarmStart(NamedTuple):
    policy: Policy
    text: TextEncoder
    key: str
    """A digest of the weights, which goes into the names of checkpoints."""

    def spec(self, measured: Spec) -> Spec:
        """The new data's spec, with what the weights depend on. New names follow the old ones."""
        old = self.policy.spec
        kept = {name: getattr(old, name) for name in KEPT}
        kept |= {name: getattr(measured, name) or getattr(old, name) for name in REMEMBERED}
        kept["names"] = list(dict.fromkeys([*old.names, *measured.names]))
        return measured.model_copy(update=kept)

    def continued(self, recipe: Recipe, spec: Spec, frames: FrameCache) -> Policy:
        """A policy with the old weights. A table of names gets fresh rows for the new ones."""
        self._require_same_units(frames)
        torch.manual_seed(recipe.seed)
        policy = Policy(recipe.model, spec, self.policy.vision.encoder.config)
        old = self.policy.state_dict()
        for name, weight in policy.state_dict().items():
            weight[tuple(map(slice, old[name].shape))] = old[name]
        return policy

    def _require_same_units(self, frames: FrameCache) -> None:
        for name, old, values in (
            ("state", self.policy.state_normalizer, frames.state),
            ("action", self.policy.action_normalizer, frames.action),
        ):
            new = Normalizer(len(old.middle), old.periods)
            new.fit(values[frames.typical_rows()])
            ratio = float(np.median(new.half_range / old.half_range))
            if not 1 / OTHER_UNITS < ratio < OTHER_UNITS:
                raise InputError(
                    f"init: this data's {name} spans {ratio:.3g} times what that policy was "
                    "trained on, so it has other units. Convert it, or train without `init`."
                )


def warm_start(recipe: Recipe) -> WarmStart | None:
    if recipe.init is None:
        return None
    folder = policy_folder(recipe.init)
    with (folder / WEIGHTS).open("rb") as weights:
        key = hashlib.file_digest(weights, "sha256").hexdigest()
    return WarmStart(*load_policy(folder, recipe.model), key)
