"""Describes a policy in LeRobot's terms, so that its `--policy.path` finds our plugin."""

import json
from typing import Any

from composer.policy.spec import Spec

LEROBOT_CONFIG = "config.json"
IMAGES, STATE, ACTION = "observation.images.", "observation.state", "action"


def lerobot_config(spec: Spec) -> dict[str, Any]:
    inputs = {
        IMAGES + camera: {"type": "VISUAL", "shape": [3, *spec.recorded.get(camera, size)]}
        for camera, size in spec.cameras.items()
    }
    if spec.state:
        inputs[STATE] = {"type": "STATE", "shape": [spec.state]}
    return {
        "type": "composer",
        "input_features": inputs,
        "output_features": {ACTION: {"type": "ACTION", "shape": [spec.action]}},
        # LeRobot puts the robot's joints in this order, in the state and in the action.
        "action_feature_names": spec.action_names or None,
    }


def lerobot_json(spec: Spec) -> str:
    return json.dumps(lerobot_config(spec), indent=2)
