"""Meta-World's own physics, starts, time limit and success rule, under two sets of cameras."""

import string
import warnings
from collections.abc import Collection
from typing import Any, ClassVar, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces
from PIL import Image

from composer.envs import WORDINGS_OF, split_number
from composer.envs.cameras import Camera
from composer.envs.conventions import checked_action, observation_space
from composer.envs.metaworld import REQUIREMENT
from composer.envs.metaworld.tasks import Wordings, mt10, mt50
from composer.system.errors import InputError, suggest

GOAL = "goal"
"""The site that marks where a task ends."""


class View(NamedTuple):
    """One of Meta-World's own cameras, and how it is set up."""

    name: str
    side: int
    is_upside_down: bool = False
    field_of_view: float | None = None
    position: tuple[float, float, float] | None = None
    supersampling: int = 1
    """It is drawn at this multiple of its side, and then shrunk."""

    def upright(self, image: np.ndarray) -> np.ndarray:
        return np.rot90(image, 2 * self.is_upside_down).copy()


class MetaWorldEnv(gymnasium.Env):
    """MT10. Seeds cycle through the tasks. Every episode draws new places for object and goal."""

    # At the first camera's own 60 degrees, the puck is three pixels wide.
    views: ClassVar[dict[str, View]] = {
        "static": View("corner4", 128, is_upside_down=True, field_of_view=45),
        "wrist": View("gripperPOV", 64),
    }

    @staticmethod
    def wordings() -> Wordings:
        return mt10()

    def __init__(self, split: str = "exam") -> None:
        REQUIREMENT.require()
        self.split, self.part = split_number(split), WORDINGS_OF[split]
        self.task = ""
        self.cameras: dict[str, Camera] = {}
        self.needed: Collection[str] = self.views
        """The cameras to render at the next step. The others repeat their last image."""
        self.action_space = spaces.Box(-1, 1, (4,), np.float32)
        self.observation_space = observation_space(
            {name: view.side for name, view in self.views.items()},
            spaces.Box(-2, 2, (4,), np.float64),
            spaces.Text(200, charset=string.printable),
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        import mujoco

        super().reset(seed=seed)
        tasks, drawn = list(self.wordings()), int(self.np_random.integers(2**63))
        task = (options or {}).get("task") or tasks[(drawn if seed is None else seed) % len(tasks)]
        if task not in tasks:
            raise InputError(f"Unknown task '{task}'. {suggest(task, tasks)}")
        if task != self.task:
            self._build(task)
        self.simulator.np_random = rng = np.random.default_rng([drawn, self.split])
        self.instruction = str(rng.choice(self.wordings()[self.task][self.part]))
        self.truth, _ = self.simulator.reset()
        # Or the goal is drawn where it was.
        mujoco.mj_forward(self.simulator.model, self.simulator.data)
        self.images: dict[str, np.ndarray] = {}
        return self._observe(self.views, success=False)

    def step(self, action: np.ndarray) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        command = checked_action(action, 4).clip(-1, 1).astype(np.float32)
        self.truth, _, _, timeout, facts = self.simulator.step(command)
        observation, info = self._observe(self.needed, bool(facts["success"]))
        return observation, float(info["success"]), info["success"], timeout, info

    def expert_action(self) -> np.ndarray:
        """The action of Meta-World's own scripted policy, which reads the true state."""
        from metaworld.policies import ENV_POLICY_MAP

        script: Any = ENV_POLICY_MAP[self.task]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # That its gains are high, and will be clipped.
            return script().get_action(self.truth.copy()).clip(-1, 1)

    def segmentation(self) -> dict[str, np.ndarray]:
        """The masks of the goal's marker and of all that can move but the robot. For measuring."""
        view, camera, model = self.views["static"], self.cameras["static"], self.simulator.model
        geoms, sites = camera.geoms_and_sites(self.simulator.data, view.name)
        pieces = np.where(geoms < 0, 0, model.body_weldid[model.geom_bodyid[geoms]])
        masks = {name: pieces == body for name, body in self.movable.items()}
        masks[GOAL] = np.isin(sites, [n for n in range(model.nsite) if model.site(n).name == GOAL])
        step = view.supersampling
        return {name: view.upright(mask)[::step, ::step] for name, mask in masks.items()}

    def close(self) -> None:
        for camera in self.cameras.values():
            camera.close()

    def _observe(self, cameras: Collection[str], success: bool) -> tuple[dict, dict[str, Any]]:
        for name in cameras:
            view = self.views[name]
            drawn = Image.fromarray(self.cameras[name].image(self.simulator.data, view.name))
            image = np.asarray(drawn.reduce(view.supersampling))
            self.images = self.images | {name: view.upright(image)}
        # The rest of its observation is where object and goal are.
        state = self.truth[:4].copy()
        observation = {"images": self.images, "state": state, "instruction": self.instruction}
        return observation, {
            "task": self.task,
            "kind": self.task,
            "targets": [*self.movable, GOAL],
            "success": success,
            "measures": {},
        }

    def _build(self, task: str) -> None:
        """One task's simulator at a time, since fifty with their renderers take gigabytes."""
        import metaworld

        self.close()
        simulator: Any = metaworld.ALL_V3_ENVIRONMENTS[task]()
        # As the package's own goal-observable environments do, but with a new start at every reset.
        simulator._set_task_called, simulator._partially_observable = True, False
        simulator._freeze_rand_vec, simulator.seeded_rand_vec = False, True
        vars(simulator).pop("sawyer_observation_space", None)
        self.task, self.simulator, model = task, simulator, simulator.model
        for name, view in self.views.items():
            placed = model.camera(view.name)
            placed.fovy, placed.pos = view.field_of_view or placed.fovy, view.position or placed.pos
            self.cameras[name] = Camera(model, view.side * view.supersampling)
        is_robot = model.body_rootid == model.body("hand").rootid
        jointed = np.unique(model.jnt_bodyid[~is_robot[model.jnt_bodyid]])
        self.movable = {model.body(body).name or "object": body for body in jointed}


class MetaWorld50Env(MetaWorldEnv):
    """MT50, with the one camera that LeRobot gives a policy."""

    views: ClassVar[dict[str, View]] = {
        "static": View("corner2", 240, True, position=(0.75, 0.075, 0.7), supersampling=2)
    }

    @staticmethod
    def wordings() -> Wordings:
        return mt50()
