"""`composer/Mapped-v0`: any Gymnasium environment, with its observations mapped to a policy's."""

from collections.abc import Collection, Mapping
from functools import partial
from numbers import Real
from typing import Any

import gymnasium
import numpy as np

from composer.envs.base import Environment, PolicySpec
from composer.recipe.evaluation import Evaluation, GymMapping
from composer.recipe.section import Conflict
from composer.system.errors import InputError, suggest

RENDER, WHOLE = "render", ""
"""In place of a key: the environment's own picture, and the observation itself."""


class Mapped(Environment):
    """Stands for whatever `evaluation.env` names."""

    id = "composer/Mapped-v0"
    entry_point = "composer.envs.mapped:MappedEnv"
    description = "an environment of the user's"

    def check(self, settings: Evaluation, data_root: str | None) -> None:
        if settings.split != "exam":
            raise Conflict(f"{self.id} has no such option. Leave it out", "split")

    def check_policy(self, policy: PolicySpec, settings: Evaluation) -> None:
        self.try_out(policy, settings)

    def make(
        self, policy: PolicySpec, settings: Evaluation, data_root: str | None = None
    ) -> gymnasium.Env:
        return gymnasium.make(
            self.id, mapping=settings.env, policy=policy, disable_env_checker=True
        )

    def workers(self, settings: Evaluation) -> int:
        """No new processes unless asked: it may be a robot, or registered in this process alone."""
        return settings.workers if settings.workers > 1 else 0

    def conditions(self, settings: Evaluation, data_root: str | None) -> dict[str, Any]:
        return {"simulator": settings.env and settings.env.id}


class MappedEnv(gymnasium.Env):
    """An episode ends at its first success.

    The inner environment's `metadata` may declare `renders_slowly` and `has_masks`. It then has
    `needed` and `segmentation(camera)`, and a camera's name there is the last part of its key.
    """

    def __init__(self, mapping: GymMapping, policy: PolicySpec) -> None:
        self.mapping, self.policy = mapping, policy
        if unknown := [camera for camera in mapping.images if camera not in policy.cameras]:
            raise _fault(
                "images", f"no camera '{unknown[0]}'. {suggest(unknown[0], policy.cameras)}"
            )
        self.images = {camera: f"images.{camera}" for camera in policy.cameras} | mapping.images
        options: dict[str, Any] = (
            {"render_mode": "rgb_array"} if RENDER in self.images.values() else {}
        )
        options |= mapping.options
        try:
            self.inner = gymnasium.make(mapping.id, **options)
        except (gymnasium.error.Error, ImportError, TypeError) as error:
            raise _fault(
                "id",
                f"{str(error).rstrip('.')}. Check it and its options. If a package registers it, "
                "write PACKAGE:ID",
            ) from error
        self.action_space = self.inner.action_space
        if self.action_space.shape != (policy.action,):
            self.close()
            raise _fault(
                "id", f"it takes {self.action_space}, and the policy gives {policy.action} numbers"
            )
        self.metadata = {"renders_slowly": self.inner.metadata.get("renders_slowly", False)}
        self.needed: Collection[str] = self.images.keys()
        """The cameras whose next images the policy will use."""
        self.names = {camera: key.rpartition(".")[2] for camera, key in self.images.items()}
        if self.names and self.inner.metadata.get("has_masks"):
            first = next(iter(self.names.values()))
            self.segmentation = partial(self.inner.get_wrapper_attr("segmentation"), first)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        self.steps = 0
        seen, facts = self.inner.reset(seed=seed, options=options)
        self.task = str(facts.get("kind", facts.get("task", self.mapping.id)))
        return self._observation(seen, facts), self._info(facts, False)

    def step(self, action: np.ndarray) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        space: Any = self.action_space
        legal = np.clip(action, space.low, space.high).astype(space.dtype)
        if self.metadata["renders_slowly"]:
            self.inner.set_wrapper_attr("needed", [self.names[camera] for camera in self.needed])
        seen, reward, terminated, truncated, facts = self.inner.step(legal)
        self.steps += 1
        key = self.mapping.success
        success = bool(terminated if key == "terminated" else _pick(facts, key, "success"))
        is_over = truncated or self.steps >= self.mapping.steps
        observation, info = self._observation(seen, facts), self._info(facts, success)
        return observation, float(reward), terminated or success, is_over, info

    def close(self) -> None:
        self.inner.close()

    def _observation(self, seen: Any, facts: Mapping[str, Any]) -> dict[str, Any]:
        images = {
            camera: np.array(self.inner.render() if key == RENDER else _pick(seen, key, "images"))
            for camera, key in self.images.items()
        }
        state = np.hstack([np.ravel(_pick(seen, key, "state")) for key in self.mapping.state])
        if (columns := self.mapping.state_columns) is not None:
            if max(columns, default=0) >= len(state):
                raise _fault("state_columns", f"the state has {len(state)} columns, from 0")
            state = state[columns]
        said = {**facts, **seen} if isinstance(seen, Mapping) else facts
        key = self.mapping.instruction
        instruction = (
            said.get("instruction", "") if key is None else _pick(said, key, "instruction")
        )
        observation = {"images": images, "state": state, "instruction": instruction}
        try:
            if self.needed or not self.steps:
                self.policy.checked(observation)
        except ValueError as error:
            raise InputError(f"evaluation.env does not fit the policy. {error}") from error
        return observation

    def _info(self, facts: Mapping[str, Any], success: bool) -> dict[str, Any]:
        given = facts.get("measures")
        measures = given.items() if isinstance(given, Mapping) else ()
        return {
            "task": self.task,
            "kind": self.task,
            "targets": facts.get("targets", []),
            "success": success,
            "measures": {name: float(n) for name, n in measures if isinstance(n, Real)},
        }


def _pick(source: Any, key: str, setting: str) -> Any:
    """Dots lead into nested dictionaries, unless they are part of a key."""
    if key == WHOLE:
        return source
    if not isinstance(source, Mapping):
        raise _fault(setting, f"there is no '{key}' in a plain array. Write \"\" for all of it")
    if key in source:
        return source[key]
    first, _, rest = key.partition(".")
    if first not in source:
        raise _fault(setting, f"there is no '{first}'. {suggest(first, map(str, source))}")
    return _pick(source[first], rest, setting)


def _fault(setting: str, problem: str) -> InputError:
    return InputError(f"evaluation.env.{setting}: {problem}{'.' * (problem[-1] not in '.?')}")
