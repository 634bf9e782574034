"""Distractors: objects that roam the table and have nothing to do with any task."""

from dataclasses import dataclass

import mujoco
import numpy as np

from composer.envs.tabletop import MOST_DISTRACTORS

RADIUS = 0.026
SPEED = 0.08
"""Metres a second."""
HIDDEN = 3
"""A group of geoms that MuJoCo leaves out of the rendered scene."""


@dataclass(frozen=True)
class Looks:
    shapes: tuple[str, ...]
    colours: tuple[tuple[float, float, float], ...]


SHAPES = {
    "ball": (mujoco.mjtGeom.mjGEOM_SPHERE, (0.022, 0, 0)),
    "puck": (mujoco.mjtGeom.mjGEOM_CYLINDER, (0.025, 0.01, 0)),
    "tile": (mujoco.mjtGeom.mjGEOM_BOX, (0.022, 0.012, 0.012)),
    "egg": (mujoco.mjtGeom.mjGEOM_ELLIPSOID, (0.018, 0.018, 0.023)),
    "can": (mujoco.mjtGeom.mjGEOM_CYLINDER, (0.016, 0.022, 0)),
    "lozenge": (mujoco.mjtGeom.mjGEOM_ELLIPSOID, (0.026, 0.016, 0.014)),
}
LOOKS = {
    "train": Looks(
        ("ball", "puck", "tile"),
        (
            (0.45, 0.26, 0.1),  # brown
            (0.5, 0.52, 0.1),  # olive
            (0.55, 0.78, 1.0),  # sky
            (0.9, 0.15, 0.75),  # magenta
            (0.08, 0.1, 0.35),  # navy
            (0.6, 0.95, 0.7),  # mint
            (1.0, 0.5, 0.42),  # salmon
        ),
    ),
    "tune": Looks(("egg",), ((0.5, 0.08, 0.22), (0.75, 0.65, 1.0), (0.85, 0.58, 0.05))),
    "exam": Looks(("can", "lozenge"), ((1.0, 0.48, 0.05), (1.0, 0.55, 0.78), (0.62, 0.9, 0.1))),
}
"""No shape or colour belongs to two splits."""


def add_distractors(spec: mujoco.MjSpec) -> None:
    """Each distractor is a driven ball that objects can bump. The look gives it a visible shape."""
    for index in range(MOST_DISTRACTORS):
        name = f"distractor {index}"
        body = spec.worldbody.add_body(name=name)
        for axis, direction in {"x": [1, 0, 0], "y": [0, 1, 0]}.items():
            joint = f"{name} {axis}"
            body.add_joint(name=joint, type=mujoco.mjtJoint.mjJNT_SLIDE, axis=direction)
            motor = spec.add_actuator(
                name=joint, target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT, forcerange=[-0.1, 0.1]
            )
            # A velocity servo, spelt out since MuJoCo 3.3.0 has no shorthand for one.
            motor.biastype = mujoco.mjtBias.mjBIAS_AFFINE
            motor.gainprm[0], motor.biasprm[2] = 2, -2
        body.add_geom(spec.find_default("hull"), size=[0.02, 0, 0], pos=[0, 0, 0.022])


def add_plain_shapes(spec: mujoco.MjSpec) -> None:
    """Gives each distractor every shape. An episode shows one of them."""
    for index in range(MOST_DISTRACTORS):
        for shape, (kind, size) in SHAPES.items():
            height = next(half for half in reversed(size) if half)
            spec.body(f"distractor {index}").add_geom(
                spec.find_default("look"),
                name=f"distractor {index} {shape}",
                type=kind,
                size=size,
                pos=[0, 0, height],
            )


def split_of_distractor(index: int, split: str) -> str:
    """The split whose looks a distractor takes: every other one has those of training."""
    return "train" if index % 2 else split


def dress_plainly(model: mujoco.MjModel, count: int, split: str, rng: np.random.Generator) -> None:
    """Draws a shape and a colour for each distractor, and shows the first `count` distractors."""
    for index in range(MOST_DISTRACTORS):
        looks = LOOKS[split_of_distractor(index, split)]
        worn, colour = rng.choice(looks.shapes), rng.choice(looks.colours)
        for shape in SHAPES:
            geom = model.geom(f"distractor {index} {shape}")
            geom.group[:] = 0 if shape == worn and index < count else HIDDEN
            geom.rgba[:3] = colour


class Distractors:
    """Places and steers the distractors."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        first = model.joint("distractor 0 x").qposadr[0]
        self.positions = data.qpos[first : first + 2 * MOST_DISTRACTORS].reshape(
            MOST_DISTRACTORS, 2
        )
        self.velocities = data.ctrl[-2 * MOST_DISTRACTORS :].reshape(MOST_DISTRACTORS, 2)
        self.count = 0

    def reset(self, spots: np.ndarray, rng: np.random.Generator) -> None:
        self.count = len(spots)
        self.positions[:] = [(5 + index, 5) for index in range(MOST_DISTRACTORS)]
        self.positions[: self.count] = spots
        angles = rng.uniform(0, 2 * np.pi, self.count)
        self.velocities[: self.count] = SPEED * np.stack([np.cos(angles), np.sin(angles)], -1)

    def steer(self, obstacles: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
        """Turns each one away from the table's bounds and from obstacles (rows of x, y, radius)."""
        here, velocity = self.positions[: self.count], self.velocities[: self.count]
        distractors = np.column_stack([here, np.full(self.count, RADIUS)])
        others = np.concatenate([obstacles, distractors])
        away = here[:, None] - others[:, :2]
        distance = np.linalg.norm(away, axis=-1, keepdims=True)
        near = distance < others[:, 2:] + RADIUS + 0.015
        push = (near * away / (distance + 1e-9)).sum(1) + (here < low) - (here > high)
        velocity += SPEED * push
        velocity *= SPEED / (np.linalg.norm(velocity, axis=-1, keepdims=True) + 1e-9)
