"""Brings the policies and checkpoints of earlier formats up to the present one."""

import math
import re
from typing import Any, TypeVar

T = TypeVar("T")

RENAMED_IN_FORMAT_3 = {
    r"(state|action|chunk)_scaling\.": r"\1_normalizer.",
    r"state_pace$": "state_step",
    r"(encoder|selector|reader)\.": r"vision.\1.",
    r"world\.(extractor|dynamics)\.": r"vision.world_model.\1.",
    r"world\.": "vision.world_model.extractor.",  # Format 1 had no `extractor` in its names.
    r"endings\.": "vision.magnifier.",
    r"slot_sight\.": "vision.projector.",
    r"hindsight\.": "vision.selector_heads.dwell_time.",
    r"progress\.": "vision.selector_heads.progress.",
    r"view_encoders\.": "vision.dense.encoders.",
    r"readouts\.": "vision.dense.readouts.",
    r"view_sights\.": "vision.dense.projectors.",
}
"""Patterns for the start of a weight's name. The first that matches applies."""


def migrate_weights(weights: dict[str, T], version: int, prefix: str = "") -> dict[str, T]:
    """`prefix` is what stands before the policy's own names."""
    if version >= 3:
        return weights
    return {prefix + _renamed(key.removeprefix(prefix)): value for key, value in weights.items()}


def migrate_config(config: dict[str, Any]) -> dict[str, Any]:
    """`config` is the content of `policy.json`."""
    if config["format"] >= 3:
        return config
    spec, selector = dict(config["spec"]), config["model"].get("selector")
    spec["action_repeat"] = spec.pop("hold", 1)
    spec["state_periods"] = dict.fromkeys(spec.pop("angles", ()), 2 * math.pi)
    # Every policy with slots had a magnifier, whether or not it used it.
    spec["can_magnify"] = selector != {"kind": "global"}
    return config | {"spec": spec}


def migrate_checkpoint(checkpoint: dict[str, Any]) -> dict[str, Any]:
    for name in checkpoint.keys() & {"state_dict", "current_model_state"}:
        weights = migrate_weights(checkpoint[name], checkpoint["format"], "policy.")
        # The magnifier is fitted after the last stage, so a checkpoint's was still blank.
        checkpoint[name] = {k: v for k, v in weights.items() if "vision.magnifier." not in k}
    return checkpoint


def _renamed(name: str) -> str:
    for old, new in RENAMED_IN_FORMAT_3.items():
        if re.match(old, name):
            return re.sub(old, new, name, count=1)
    return name
