"""`composer/Calvin-v0`: an episode is one chain of five tasks, which ends at its first failure."""

import string
from collections.abc import Collection, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from composer.envs import split_number
from composer.envs.calvin import CAMERA_SIDES
from composer.envs.calvin.chains import CHAINS, LENGTH, ROBOT, official_chain, start_scene
from composer.envs.calvin.expert import Expert
from composer.envs.calvin.practice import random_chain, random_start
from composer.envs.calvin.rules import COLOURS, Task
from composer.envs.calvin.sentences import sentences_for
from composer.envs.calvin.simulator import Simulator
from composer.envs.conventions import checked_action, observation_space, start_for

TASK_STEPS = 360


class CalvinEnv(gymnasium.Env):
    """In the test split, seed n below 1,000,000 is official chain n mod 1,000. Others draw one."""

    def __init__(
        self, split: str = "exam", sentences: Mapping[str, str] | None = None, scene: str = "D"
    ) -> None:
        """`sentences` are by the tasks' names. Without them, it says our own held-out wordings."""
        self.split = split_number(split)
        self.sentences = sentences or sentences_for(split).by_task
        self.simulator = Simulator(scene)
        self.needed: Collection[str] = CAMERA_SIDES
        """The cameras to render at the next step. The others repeat their last image."""
        self.images: dict[str, np.ndarray] = {}
        self.expert: Expert | None = None
        self.action_space = spaces.Box(-1, 1, (7,), np.float32)
        self.observation_space = observation_space(
            CAMERA_SIDES,
            spaces.Box(-2 * np.pi, 2 * np.pi, (15,), np.float64),
            spaces.Text(400, charset=string.printable),
        )

    @property
    def task(self) -> Task:
        return self.chain.tasks[min(self.done, LENGTH - 1)]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        super().reset(seed=seed)
        start = start_for(self.np_random, seed, self.split)
        if isinstance(start, np.random.Generator):
            self.chain = random_chain(start)
            random_start(self.simulator, self.chain.start, start)
        else:
            self.chain = official_chain(start % CHAINS)
            self.simulator.reset(ROBOT, start_scene(self.chain.start))
        self.done = 0
        self._begin_task()
        return self._observe()

    def step(self, action: np.ndarray) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        self.simulator.step(checked_action(action, 7))
        self.steps += 1
        if solved := self.simulator.has_done(self.task, self.since):
            self.done += 1
            self._begin_task()
        observation, info = self._observe()
        return observation, float(solved), info["success"], self.steps >= TASK_STEPS, info

    def expert_action(self) -> np.ndarray:
        """Call it once a step, since the expert remembers how far it has come."""
        self.expert = self.expert or Expert(self.simulator, self.chain.tasks[self.done :])
        return self.expert.act()

    def segmentation(self) -> dict[str, np.ndarray]:
        return self.simulator.segmentation()

    def close(self) -> None:
        self.simulator.close()

    def _begin_task(self) -> None:
        self.since, self.steps = self.simulator.info, 0
        self.expert = None

    def _observe(self) -> tuple[dict[str, Any], dict[str, Any]]:
        is_new = self.steps == 0 and self.done < LENGTH
        cameras = CAMERA_SIDES if is_new else self.needed
        self.images = self.images | {camera: self.simulator.image(camera) for camera in cameras}
        observation = {
            "images": self.images,
            "state": self.simulator.observed["robot_obs"],
            "instruction": self.sentences[self.task.name],
        }
        return observation, {
            "task": " ".join(task.name for task in self.chain.tasks),
            "kind": "chain",
            "targets": [f"{self.task.thing} block"] if self.task.thing in COLOURS else [],
            "new_task": is_new,
            "success": self.done == LENGTH,
            "measures": {"length": self.done},
        }
