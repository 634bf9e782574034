"""Reads what the names of columns and joints say."""

import re
from collections.abc import Sequence

GRIPPERS = {"gripper": "gripper", "grip": "gripper", "jaw": "gripper", "claw": "gripper"}
GRIPPERS |= {"hand": "hand", "finger": "hand"}
POSE = {"x", "y", "z", "rx", "ry", "rz", "qx", "qy", "qz", "qw", "roll", "pitch", "yaw"}
POSE |= {"quat", "pose", "rot", "rotation", "wrist"}
"""A column such as `gripper_x` tells where the gripper is, and not how far it is open."""
SPEED = {"vel", "velocity", "speed", "delta"}
KIND = re.compile(r"[._](pos|position|vel|velocity|speed)$")


def words(name: str) -> set[str]:
    return set(re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def side_of(name: str) -> str:
    """`left`, `right` or nothing."""
    return next((side for side in ("left", "right") if side in words(name)), "")


def gripper_in(name: str) -> str:
    """The gripper that the name speaks of, such as "right hand", or else ""."""
    said = words(name)
    kind = next((kind for word, kind in GRIPPERS.items() if word in said), "")
    return f"{side_of(name)} {kind}".strip() if kind and not said & POSE else ""


def short_names(names: Sequence[str], count: int) -> list[str]:
    """A distinct name for each column. `elbow_flex.pos` becomes `elbow_flex`."""
    for choice in ([KIND.sub("", name) for name in names], list(names)):
        if len(set(choice) - {""}) == count:
            return choice
    return [f"column {column}" for column in range(count)]
