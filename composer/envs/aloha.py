"""`composer/Aloha-v0`: ACT's two simulated tasks, with gym-aloha's physics, starts and rewards."""

import string
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import gymnasium
import numpy as np
from gymnasium import spaces
from PIL import Image

from composer.data.dataset import Dataset, Frame
from composer.data.hdf5_writer import Demonstration
from composer.envs import split_number
from composer.envs.base import DrawingEnvironment, Requirement
from composer.envs.conventions import checked_action, start_for
from composer.system.errors import InputError, suggest
from composer.system.installation import pip_install

CAMERA, HEIGHT, WIDTH = "top", 480, 640
STEPS, BEST_REWARD, JOINTS = 400, 4, 14
FIRST_SEED = 1000
"""As in LeRobot's evaluation. Lower seeds may give a demonstration's start."""
ARM = ("waist", "shoulder", "elbow", "forearm_roll", "wrist_angle", "wrist_rotate", "gripper")
ARMS = {"left_arm": "vx300s_left", "right_arm": "vx300s_right"}


class Task(NamedTuple):
    instruction: str
    """The sentence in LeRobot's copy of the demonstrations."""
    bodies: dict[str, str]


TASKS = {
    "transfer_cube": Task(
        "Pick up the cube with the right arm and transfer it to the left arm.", {"cube": "box"}
    ),
    "insertion": Task("Insert the peg into the socket.", {"peg": "peg", "socket": "socket"}),
}


class Aloha(DrawingEnvironment):
    id = "composer/Aloha-v0"
    entry_point = "composer.envs.aloha:AlohaEnv"
    description = "simulated ALOHA demonstrations"
    requirement, is_optional = Requirement("gym_aloha", pip_install("aloha")), True
    libraries = ("gym-aloha", "mujoco")
    has_masks = renders_slowly = True
    fps = 50
    state_names = action_names = tuple(f"{s}_{joint}" for s in ("left", "right") for joint in ARM)

    def adopt(self, dataset: Dataset) -> None:
        """Takes our own drawings, and LeRobot's copies, which it knows by their sentence."""
        if list(dataset.cameras) != [CAMERA]:
            return
        said = {span.instruction for span in dataset.spans}
        if not (tasks := [name for name, task in TASKS.items() if said == {task.instruction}]):
            return
        frame, is_drawn = dataset.example(), dataset.origin.get("environment") == self.id
        is_published = frame["images"][CAMERA].shape[:2] == (HEIGHT, WIDTH)
        if len(frame["action"]) == JOINTS and (is_drawn or is_published):
            dataset.simulator, dataset.description = self.id, self.description
            dataset.simulator_options = {"task": tasks[0], "fine": not is_drawn}
            self.label(dataset)

    def undrawn(self, path: Path) -> int:
        """An `.npz` file with each episode's `actions`, and its objects' poses as `start`."""
        if path.suffix != ".npz":
            return 0
        try:
            with np.load(path) as stored:
                starts, actions = stored["start"], stored["actions"]
        except (BadZipFile, EOFError, KeyError, OSError, ValueError):
            return 0
        fits = actions.shape[::2] == (len(starts), JOINTS) and _task_with(starts[0]) is not None
        return len(starts) * fits

    def draw(self, path: Path, episode: int) -> Demonstration:
        with np.load(path) as stored:
            start, actions = stored["start"][episode], stored["actions"][episode]
        env, frames = _drawer(_task_with(start)), []
        seen, _ = env.reset(options={"start": start})
        for action in actions:
            frames.append(Frame(images=seen["images"], state=seen["state"], action=action))
            seen, *_ = env.step(action)
        return seen["instruction"], frames


class AlohaEnv(gymnasium.Env):
    """In the test split, episode N starts as gym-aloha does with the seed 1000 + N."""

    def __init__(
        self, task: str = "transfer_cube", fine: bool = False, split: str = "exam"
    ) -> None:
        """A `fine` image is gym-aloha's own. Otherwise it has no shadows, and half the size."""
        Aloha().require_installed()
        if task not in TASKS:
            raise InputError(f"Unknown task '{task}'. {suggest(task, TASKS)}")
        from composer.envs.cameras import Camera  # noqa: I001 (It explains a missing renderer.)
        from dm_control.mujoco import Physics
        from gym_aloha.constants import ASSETS_DIR, DT
        from gym_aloha.tasks.sim import InsertionTask, TransferCubeTask

        self.task, self.split, self.shrink = task, split_number(split), 1 if fine else 2
        self.physics = Physics.from_xml_path(str(ASSETS_DIR / f"bimanual_viperx_{task}.xml"))
        self.rules = InsertionTask() if task == "insertion" else TransferCubeTask()
        self.substeps = round(DT / self.physics.timestep())
        self.camera = Camera(self.physics.model.ptr, (HEIGHT, WIDTH), fine=fine)
        self.needed: Collection[str] = (CAMERA,)
        """If this is empty, the next step repeats the last image."""
        self.action_space = spaces.Box(-np.pi, np.pi, (JOINTS,), np.float32)
        image = spaces.Box(0, 255, (HEIGHT // self.shrink, WIDTH // self.shrink, 3), np.uint8)
        self.observation_space = spaces.Dict(
            images=spaces.Dict({CAMERA: image}),
            state=spaces.Box(-2 * np.pi, 2 * np.pi, (JOINTS,), np.float64),
            instruction=spaces.Text(100, charset=string.printable),
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The option `start` gives the objects' poses, in place of drawing them."""
        from gym_aloha.tasks.sim import BOX_POSE
        from gym_aloha.utils import sample_box_pose, sample_insertion_pose

        super().reset(seed=seed)
        start = start_for(self.np_random, seed, self.split)
        number = start.integers(2**32) if isinstance(start, np.random.Generator) else start
        sample = sample_insertion_pose if self.task == "insertion" else sample_box_pose
        BOX_POSE[0] = (options or {}).get("start", np.ravel(sample((FIRST_SEED + number) % 2**32)))
        self.rules.initialize_episode(self.physics)
        self.steps = self.best_reward = 0
        return self._observe(draw=True)

    def step(self, action: np.ndarray) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        self.rules.before_step(checked_action(action, JOINTS), self.physics)
        self.physics.step(self.substeps)
        reward = self.rules.get_reward(self.physics)
        self.steps, self.best_reward = self.steps + 1, max(self.best_reward, reward)
        observation, info = self._observe(draw=bool(self.needed))
        return observation, float(reward), info["success"], self.steps >= STEPS, info

    def segmentation(self) -> dict[str, np.ndarray]:
        """Each object's mask. For measuring only."""
        masks = self.camera.masks(self.physics.data.ptr, CAMERA, TASKS[self.task].bodies | ARMS)
        return {name: mask[:: self.shrink, :: self.shrink] for name, mask in masks.items()}

    def close(self) -> None:
        self.camera.close()

    def _observe(self, draw: bool) -> tuple[dict[str, Any], dict[str, Any]]:
        if draw:
            whole = Image.fromarray(self.camera.image(self.physics.data.ptr, CAMERA))
            self.images = {CAMERA: np.array(whole.reduce(self.shrink))}
        task, state = TASKS[self.task], self.rules.get_qpos(self.physics)
        return {"images": self.images, "state": state, "instruction": task.instruction}, {
            "task": self.task,
            "kind": self.task,
            "targets": list(task.bodies),
            "success": self.best_reward == BEST_REWARD,
            "measures": {"best_reward": float(self.best_reward)},
        }


@cache
def _drawer(task: str) -> AlohaEnv:
    return AlohaEnv(task)


def _task_with(poses: np.ndarray) -> str | None:
    """The task that has this many objects. A pose is a position and a quaternion."""
    return next((name for name, t in TASKS.items() if poses.shape == (7 * len(t.bodies),)), None)
