"""The arm and the table in MuJoCo: starts, servos and the rule for success."""

from collections import deque
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np

from benchmarks.so101 import FPS
from benchmarks.so101.arm import read_arm, to_lerobot, to_radians
from benchmarks.so101.things import NEW, TASKS, THINGS, decorate, draw_layout
from composer.envs import split_number
from composer.envs.tabletop.realistic.workshop import Workshop
from composer.system.errors import InputError, suggest

REST, REST_SPREAD = np.array([0, -96, 90, 26, -90, 4]), np.array([6, 3, 3, 6, 6, 3])
"""The folded pose in which an episode starts, and the most that it differs, in LeRobot's units."""
DELAY = 2
"""Steps until a target reaches the servos. With their own response, the arm lags by 0.1 s."""
BOWL_RADIUS, BOWL_HEIGHT = 0.06, 0.042
AT_REST = 0.05
"""Metres a second."""
LIFTED = 0.035
"""The height of a thing's centre from which it has left the table."""
MOST_STEPS = 20 * FPS
SETTLED_STEPS = 10
"""For how long the thing must lie in the bowl."""
WRIST_CAMERA = """
<body name="camera" pos="0.008 0.058 -0.012" euler="-0.42 0 0">
  <camera name="wrist" fovy="70"/>
  <geom class="arm" type="box" size="0.016 0.016 0.004" pos="0 0 0.005" material="servo"/>
  <geom class="look" type="box" size="0.008 0.02 0.002" pos="0 -0.026 0.002" material="plastic"/>
</body>
"""


class Simulator:
    """Draws nothing. Without a `task`, seeds take the three tasks in turn."""

    def __init__(
        self,
        model: str | Path | None = None,
        task: str | None = None,
        new_thing: bool = False,
        split: str = "exam",
    ) -> None:
        if task not in (None, *TASKS, NEW):
            raise InputError(f"Unknown task '{task}'. {suggest(str(task), (*TASKS, NEW))}")
        self.tasks, self.split = (task,) if task else TASKS, split_number(split)
        self.things = [name for name in THINGS if name != NEW or new_thing or task == NEW]
        scene = ElementTree.parse(Path(__file__).with_name("scene.xml")).getroot()
        if NEW not in self.things:
            scene.find("worldbody").remove(scene.find(f"worldbody/body[@name='{NEW}']"))
        root = read_arm(model)
        root.find(".//body[@name='gripper']").append(ElementTree.fromstring(WRIST_CAMERA))
        root.extend(scene)
        shop = Workshop(mujoco.MjSpec.from_string(ElementTree.tostring(root, "unicode")))
        decorate(shop, self.things)
        self.model = shop.compile()
        self.data = mujoco.MjData(self.model)
        self.bodies = {name: self.data.body(name) for name in self.things}
        self.limits = to_lerobot(self.model.actuator_ctrlrange.T)

    def reset(self, seed: int) -> np.random.Generator:
        """Returns the episode's generator, to draw on with. No two splits or tasks share one."""
        self.task = self.tasks[seed % len(self.tasks)]
        rng = np.random.default_rng([self.split, list(THINGS).index(self.task), seed])
        mujoco.mj_resetData(self.model, self.data)
        # The new thing's place is always drawn, so that it moves no other thing by being there.
        layout = draw_layout(rng)
        for name in self.things:
            (x, y), yaw = layout[name]
            pose = [x, y, THINGS[name].height, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)]
            self.data.joint(self.model.body(name).jntadr[0]).qpos = pose
        rest = REST + REST_SPREAD * rng.uniform(-1, 1, len(REST))
        self.data.qpos[: len(REST)] = self.data.ctrl = to_radians(rest)
        self._advance(seconds=0.3)
        self.targets, self.lifted = deque([rest] * DELAY), set()
        self.steps = self._settled = 0
        return rng

    def step(self, target: np.ndarray) -> None:
        self.targets.append(target)
        self.data.ctrl = to_radians(self.targets.popleft())
        self._advance(seconds=1 / FPS)
        self.steps += 1
        self.lifted |= {name for name, body in self.bodies.items() if body.xpos[2] > LIFTED}
        self._settled = self._settled + 1 if self._is_placed() else 0

    @property
    def joints(self) -> np.ndarray:
        return to_lerobot(self.data.qpos[: len(REST)])

    @property
    def success(self) -> bool:
        return self._settled >= SETTLED_STEPS

    def _advance(self, seconds: float) -> None:
        mujoco.mj_step(self.model, self.data, round(seconds / self.model.opt.timestep))

    def _is_placed(self) -> bool:
        """Whether the task's thing and no other lies in the bowl, at rest and let go of."""
        if list(filter(self._is_in_bowl, self.things)) != [self.task]:
            return False
        body = self.model.body(self.task)
        speed = np.linalg.norm(self.data.joint(body.jntadr[0]).qvel[:3])
        touching = self.model.body_rootid[self.model.geom_bodyid[self.data.contact.geom]]
        partners = touching[(touching == body.id).any(1)]
        arm, bowl = self.model.body("base").id, self.model.body("bowl").id
        return bool(speed < AT_REST and bowl in partners and arm not in partners)

    def _is_in_bowl(self, name: str) -> bool:
        bowl = self.bodies["bowl"]
        x, y, z = (self.bodies[name].xpos - bowl.xpos) @ bowl.xmat.reshape(3, 3)
        is_upright = bowl.xmat[8] > 0.9
        return name != "bowl" and is_upright and np.hypot(x, y) < BOWL_RADIUS and z < BOWL_HEIGHT
