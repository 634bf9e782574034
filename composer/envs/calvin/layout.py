"""Where things truly are in a CALVIN scene. The expert and the recorder read it; policies never do.

x runs to the right, y into the cabinet and z up, in metres.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from composer.envs.calvin.rules import COLOURS
from composer.envs.calvin.simulator import Simulator

REST_HEIGHT, BLOCK_HEIGHT = 0.46, 0.04
"""The height of a block's centre on the table or in the cabinet, and the block's own height."""
DOOR_WIDTH = 0.28
FROM_LINK = {
    "button": ("button_link", (0, 0, 0.025)),
    "switch": ("switch_link", (0, -0.042, 0.041)),
    "door handle": ("slide_link", (0.14, -0.095, 0)),
    "drawer handle": ("drawer_link", (0, -0.222, 0.055)),
    "cabinet": ("plank_link", (0, -0.015, 0.04)),
}
"""Each fixture's working point, from the origin of its link. The scenes differ only in those."""


class Layout:
    def __init__(self, simulator: Simulator) -> None:
        self.simulator = simulator

    @property
    def hand(self) -> np.ndarray:
        """The point between the fingers, then roll, pitch and yaw."""
        return self.simulator.observed["robot_obs"][:6]

    @property
    def drift(self) -> np.ndarray:
        """How far the pose that relative actions add up to is from the hand's."""
        robot = self.simulator.env.robot
        return wrapped(np.append(robot.target_pos, robot.target_orn) - self.hand)

    @property
    def gap(self) -> float:
        return self.simulator.observed["robot_obs"][6]

    @property
    def grip(self) -> int:
        """The last command to the fingers."""
        return self.simulator.info["robot_info"]["gripper_action"]

    @property
    def drawer(self) -> float:
        return self.simulator.observed["scene_obs"][1]

    @property
    def door_travel(self) -> float:
        return self.simulator.env.p.getJointInfo(*self._link("slide_link"))[9]

    @property
    def held(self) -> str | None:
        """The block that the closed fingers both touch."""
        touches = {(c[2], c[3]) for c in self.simulator.info["robot_info"]["contacts"]}
        touched = [body for body, _ in touches]
        colours = (colour for colour in COLOURS if touched.count(self._block(colour)["uid"]) > 1)
        return next(colours, None) if self.grip < 0 and self.gap > 0.02 else None

    def fixture(self, name: str) -> np.ndarray:
        link, offset = FROM_LINK[name]
        return np.add(self.simulator.env.p.getLinkState(*self._link(link))[4], offset)

    def position(self, colour: str) -> np.ndarray:
        return np.array(self._block(colour)["current_pos"])

    def yaw(self, colour: str) -> float:
        """The yaw of the block's longest side, or if that stands upright, of another."""
        axes = Rotation.from_quat(self._block(colour)["current_orn"]).as_matrix().T
        x, y, _ = axes[0] if abs(axes[0, 2]) < 0.7 else axes[1]
        return float(np.arctan2(y, x))

    def symmetry(self, colour: str) -> float:
        """The angle after which the block looks the same again."""
        shape = self.simulator.env.p.getCollisionShapeData(self._block(colour)["uid"], -1)
        length, width, _ = shape[0][3]
        return np.pi if length > 1.1 * width else np.pi / 2

    def place(self, colour: str) -> str:
        _, y, z = self.position(colour)
        return "drawer" if z < 0.43 else "slider" if y > 0.025 else "table"

    def on_table(self) -> list[str]:
        return [c for c in COLOURS if self.place(c) == "table" and c != self.held]

    def freest(self, spots: np.ndarray, colour: str) -> np.ndarray:
        """The first spot with room for this block, or else the one with the most."""
        others = np.array([self.position(c) for c in COLOURS if c != colour])
        room = np.linalg.norm(spots[:, None] - others, axis=-1).min(-1)
        return spots[np.minimum(room, 0.07).argmax()]

    def _link(self, name: str) -> tuple[int, int]:
        table = self.simulator.info["scene_info"]["fixed_objects"]["table"]
        return table["uid"], table["links"][name]

    def _block(self, colour: str) -> dict:
        return self.simulator.info["scene_info"]["movable_objects"][f"block_{colour}"]


def wrapped(angles: np.ndarray, period: float = 2 * np.pi) -> np.ndarray:
    return (angles + period / 2) % period - period / 2
