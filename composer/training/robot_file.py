"""Reads the arms of a robot from its URDF or MJCF file."""

from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from composer.data.column_names import gripper_in
from composer.system.errors import InputError

HAND_DEPTH = 4
"""Where a chain of this many joints branches, the branches are fingers, and not arms."""
URDF_OPTIONS = {"fusestatic": "false", "boundmass": "1", "boundinertia": "1"}
"""They keep a fixed link that marks the fingertips, and let a link go without mass."""


class FileJoint(NamedTuple):
    """In the base's frame, with every joint at 0."""

    name: str
    axis: np.ndarray
    anchor: np.ndarray
    slides: bool
    limits: np.ndarray | None


class FileArm(NamedTuple):
    joints: list[FileJoint]
    """From the base to the wrist."""
    tip: np.ndarray


def read_arms(path: str) -> list[FileArm]:
    import mujoco  # It takes a second, which only a run with a robot file should spend.

    try:
        model = _compiled(mujoco, Path(path))
    except (ElementTree.ParseError, OSError, ValueError) as error:
        raise InputError(
            f"'{path}' cannot be read: {' '.join(str(error).split()).rstrip('.')}. "
            "Name a URDF file, or an MJCF file with its meshes in place."
        ) from None
    data, kinds = mujoco.MjData(model), mujoco.mjtJoint
    slides = model.jnt_type == kinds.mjJNT_SLIDE
    simple = np.flatnonzero(slides | (model.jnt_type == kinds.mjJNT_HINGE))
    data.qpos[model.jnt_qposadr[simple]] = 0
    mujoco.mj_kinematics(model, data)

    def joint(n: int) -> FileJoint:
        limits = model.jnt_range[n] if model.jnt_limited[n] else None
        return FileJoint(model.joint(n).name, data.xaxis[n], data.xanchor[n], slides[n], limits)

    chains = _chains(model, simple.tolist())
    if not chains:
        raise InputError(f"'{path}' has no arm of two joints or more. Name the robot's own file.")
    return [FileArm([*map(joint, chain)], _tip(model, data, chain[-1])) for chain in chains]


def _compiled(mujoco: Any, path: Path) -> Any:
    """A URDF loses its shapes, whose meshes MuJoCo often cannot find or read."""
    root = ElementTree.parse(path).getroot()
    if root.tag != "robot":
        return mujoco.MjModel.from_xml_path(str(path))
    for parent in [root, *root.findall("link")]:
        for child in list(parent):
            if child.tag in ("visual", "collision", "inertial", "material", "mujoco"):
                parent.remove(child)
    ElementTree.SubElement(ElementTree.SubElement(root, "mujoco"), "compiler", URDF_OPTIONS)
    return mujoco.MjModel.from_xml_string(ElementTree.tostring(root, "unicode"))


def _chains(model: Any, joints: list[int]) -> list[list[int]]:
    """Each run of joints from the base to a hand."""
    dofs = model.dof_parentid[model.jnt_dofadr]
    parents = np.where(dofs < 0, -1, model.dof_jntid[dofs]).tolist()
    chains: dict[int, list[int]] = {}
    for joint in joints:  # MuJoCo numbers a joint after its parent.
        parent = parents[joint]
        before = chains.get(parent, [])
        is_finger = (parent in joints and not before) or gripper_in(model.joint(joint).name)
        if not (is_finger or (len(before) >= HAND_DEPTH and parents.count(parent) > 1)):
            chains[joint] = [*before, joint]
    inner = {parents[joint] for joint in chains}
    return [chain for last, chain in chains.items() if last not in inner and len(chain) > 1]


def _tip(model: Any, data: Any, wrist: int) -> np.ndarray:
    """The hand's furthest site or link."""
    hand = [model.jnt_bodyid[wrist]]
    for body in range(hand[0] + 1, model.nbody):
        if model.body_parentid[body] in hand:
            hand.append(body)
    points = np.vstack([data.xpos[hand], data.site_xpos[np.isin(model.site_bodyid, hand)]])
    return points[np.linalg.norm(points - data.xanchor[wrist], axis=1).argmax()]
