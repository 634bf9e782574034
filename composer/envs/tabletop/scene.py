"""Compiles the scene: `scene.xml` plus the parts that are easier to compute than to type."""

from pathlib import Path

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from composer.envs.tabletop.distractors import add_distractors
from composer.envs.tabletop.looks import Look

BOWL_PROFILE = [(0, 0.004), (0.042, 0.004), (0.056, 0.032), (0.06, 0.032), (0.046, 0)]
"""Radius and height, from the middle of the inside over the rim to the foot."""


def build_model(look: Look) -> mujoco.MjModel:
    spec = mujoco.MjSpec.from_string(Path(__file__).with_name("scene.xml").read_text("utf-8"))
    _add_bowl_wall(spec)
    add_distractors(spec)
    return look.compile(spec)


def _add_bowl_wall(spec: mujoco.MjSpec, sides: int = 20, staves: int = 10) -> None:
    """A lathed mesh to look at, and a ring of boxes to touch: MuJoCo collides convex hulls."""
    angles = np.linspace(0, 2 * np.pi, sides, endpoint=False)
    vertices = [(r * np.cos(a), r * np.sin(a), z) for r, z in BOWL_PROFILE for a in angles]
    faces = []
    for here in range(len(vertices) - sides):
        beside = here - here % sides + (here + 1) % sides
        faces += [here, here + sides, beside + sides, here, beside + sides, beside]
    spec.add_mesh(name="bowl", uservert=np.ravel(vertices), userface=faces)
    bowl = spec.body("bowl")
    bowl.add_geom(
        spec.find_default("look"),
        type=mujoco.mjtGeom.mjGEOM_MESH,
        name="bowl",
        meshname="bowl",
        material="porcelain",
    )
    for angle in np.linspace(0, 2 * np.pi, staves, endpoint=False):
        bowl.add_geom(
            spec.find_default("hull"),
            type=mujoco.mjtGeom.mjGEOM_BOX,
            size=[0.002, 0.018, 0.016],
            pos=[0.051 * np.cos(angle), 0.051 * np.sin(angle), 0.017],
            quat=Rotation.from_euler("ZY", [angle, 0.46]).as_quat(scalar_first=True),
        )
