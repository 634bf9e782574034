"""The tabletop's physics and true state. Tasks and the expert read it; policies never do."""

import mujoco
import numpy as np

from composer.data.calvin import ACTION_UNITS
from composer.envs.tabletop import STEP_SECONDS
from composer.envs.tabletop.distractors import RADIUS, Distractors
from composer.envs.tabletop.looks import Look
from composer.envs.tabletop.scene import build_model

BLOCKS = ("red block", "green block", "blue block")
OBJECTS = (*BLOCKS, "bottle", "bowl", "button")
BLOCK_SIZE = 0.044

FOOTPRINT = dict.fromkeys(BLOCKS, 0.03) | {"bottle": 0.02, "bowl": 0.06, "button": 0.031}
REST_HEIGHT = dict.fromkeys(BLOCKS, BLOCK_SIZE / 2) | {"bottle": 0.04}
CLEARANCE = 0.065
"""The gap between objects at reset, so that every task is possible in every scene."""
LOW, HIGH = np.array([-0.25, -0.25]), np.array([0.25, 0.09])
"""Where objects start, as x and y."""
REACH_LOW = np.array([-0.36, -0.34, 0.011, -1.2, -1.2, -1.6])
REACH_HIGH = np.array([0.36, 0.36, 0.3, 1.2, 1.2, 1.6])


class Simulator:
    def __init__(self, look: Look) -> None:
        self.look, self.model = look, build_model(look)
        self.data = mujoco.MjData(self.model)
        self.distractors = Distractors(self.model, self.data)
        axes = ("x", "y", "z", "roll", "pitch", "yaw")
        self._pose = [self.model.joint(axis).qposadr[0] for axis in axes]
        self.open = True
        """The last gripper command."""

    def reset(self, rng: np.random.Generator, distractors: int, split: str) -> None:
        mujoco.mj_resetData(self.model, self.data)
        cabinet = np.array([rng.uniform(-0.23, 0.23), rng.uniform(0.31, 0.34), 0])
        self.data.mocap_pos[self.model.body("cabinet").mocapid] = cabinet
        self.data.joint("drawer").qpos = rng.uniform(0.04, 0.08)
        for name, spot in zip(OBJECTS, _spread_objects(rng), strict=True):
            body = self.model.body(name)
            if name in REST_HEIGHT:
                half_yaw = rng.uniform(-np.pi / 8, np.pi / 8) / 2
                turn = [np.cos(half_yaw), 0, 0, np.sin(half_yaw)]
                self.data.joint(body.jntadr[0]).qpos = [*spot, REST_HEIGHT[name], *turn]
            else:
                self.data.mocap_pos[body.mocapid] = [*spot, 0]
        self.data.qpos[self._pose[:3]] = rng.uniform([-0.2, -0.18, 0.13], [0.2, 0.1, 0.19])
        self.data.joint("left finger").qpos = self.data.joint("right finger").qpos = 0.04
        self.open = True
        mujoco.mj_kinematics(self.model, self.data)
        spots = self.free_spots(rng, distractors)
        self.look.dress_distractors(self.model, distractors, split, rng)
        self.distractors.reset(spots, rng)
        mujoco.mj_forward(self.model, self.data)

    def step(self, action: np.ndarray) -> None:
        """Moves the gripper by a CALVIN relative action, from the pose that it has now."""
        target = self.pose + action[:6].clip(-1, 1) * ACTION_UNITS
        self.open = bool(action[6] > 0)
        self.data.ctrl[:6] = target.clip(REACH_LOW, REACH_HIGH)
        self.data.ctrl[6:8] = 0.04 if self.open else -0.005
        self.distractors.steer(
            self._obstacles(self.look.distractor_closeness), LOW - 0.05, HIGH + 0.05
        )
        mujoco.mj_step(self.model, self.data, round(STEP_SECONDS / self.model.opt.timestep))
        mujoco.mj_kinematics(self.model, self.data)
        mujoco.mj_camlight(self.model, self.data)

    def place(self, block: str, spot: np.ndarray) -> None:
        self.data.joint(self.model.body(block).jntadr[0]).qpos[:3] = [*spot, REST_HEIGHT[block]]
        mujoco.mj_forward(self.model, self.data)

    @property
    def pose(self) -> np.ndarray:
        """The point between the fingertips, then roll, pitch and yaw."""
        return self.data.qpos[self._pose]

    @property
    def gap(self) -> float:
        return 2 * self.joint("left finger")

    def robot_obs(self) -> np.ndarray:
        """CALVIN's 15 numbers: pose, finger gap, seven joints, last gripper command."""
        joints = [*self.pose, self.joint("left finger")]
        return np.array([*self.pose, self.gap, *joints, 1.0 if self.open else -1.0])

    def joint(self, name: str) -> float:
        return float(self.data.joint(name).qpos[0])

    def position(self, name: str) -> np.ndarray:
        """An object's centre; for the drawer, its handle."""
        thing = self.data.site("handle") if name == "drawer" else self.data.body(name)
        return thing.xpos.copy()

    def rotation(self, name: str) -> np.ndarray:
        return self.data.body(name).xmat.reshape(3, 3).copy()

    def touching(self, name: str) -> set[str]:
        """The bodies in contact with this one. The table's is `world`."""
        pairs = self.model.geom_bodyid[self.data.contact.geom]
        own = self.model.body(name).id
        others = set(pairs[(pairs == own).any(-1)].ravel()) - {own}
        return {self.model.body(body).name for body in others}

    def holds(self, name: str) -> bool:
        return not self.open and {"left finger", "right finger"} <= self.touching(name)

    def _obstacles(self, closeness: float = 0.0) -> np.ndarray:
        """Circles that the distractors keep out of, as x, y and radius."""
        circles = [(*self.position(name)[:2], FOOTPRINT[name] - closeness) for name in OBJECTS]
        circles.append((*(self.position("drawer")[:2] + np.array([0, 0.05])), 0.08))
        if self.pose[2] < 0.1:
            circles.append((*self.pose[:2], 0.05))
        return np.array(circles)

    def free_spots(self, rng: np.random.Generator, count: int) -> np.ndarray:
        taken, spots = self._obstacles(), np.empty((0, 2))
        while len(spots) < count:
            spot = rng.uniform(LOW - 0.05, HIGH + 0.05)
            if (np.linalg.norm(taken[:, :2] - spot, axis=-1) > taken[:, 2] + RADIUS + 0.01).all():
                taken, spots = np.vstack([taken, [*spot, RADIUS]]), np.vstack([spots, spot])
        return spots


def _spread_objects(rng: np.random.Generator) -> np.ndarray:
    """Draws layouts until one has the clearance between all objects."""
    radii = np.array([FOOTPRINT[name] for name in OBJECTS])
    needed = (radii[:, None] + radii + CLEARANCE) * (1 - np.eye(len(radii)))
    while True:
        layouts = rng.uniform(LOW, HIGH, size=(256, len(radii), 2))
        distances = np.linalg.norm(layouts[:, :, None] - layouts[:, None], axis=-1)
        roomy = layouts[(distances >= needed).all((1, 2))]
        if len(roomy):
            return roomy[0]
