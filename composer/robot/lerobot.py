"""Answers LeRobot's batches with actions. It does not import LeRobot; the plugin wraps it."""

import atexit
from collections.abc import Mapping, Sequence
from datetime import datetime
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from composer.policy.lerobot_config import IMAGES, STATE
from composer.robot.episode import Episode
from composer.robot.recording import Conditions
from composer.runtime.agent import Agent
from composer.runtime.loading import load
from composer.runtime.memory import RawObservation
from composer.system.errors import InputError
from composer.system.folders import first_free


class Driver:
    """Each row of a batch is an episode of its own. A robot has one row."""

    def __init__(
        self,
        policy: str | Path,
        device: str = "cpu",
        overrides: Sequence[str] = (),
        traces: str | Path | None = None,
        seed: int = 0,
        check_rate: bool = True,
    ) -> None:
        """Episode n draws its noise from `seed` + n. `traces` gets a folder for this session."""
        self.name, self.overrides = str(policy), list(overrides)
        self.seed, self.check_rate = seed, check_rate
        self.folder = _session_folder(Path(traces).expanduser()) if traces else None
        self.agents = [load(policy, device, overrides=overrides)]
        self.spec = self.agents[0].policy.spec
        self._episodes: list[Episode] = []
        self._numbers, self._is_real_time = count(), False

    # LeRobot calls in inference mode, whose tensors real-time chunking could take no gradient of.
    @torch.inference_mode(False)
    def act(self, batch: Mapping[str, Any]) -> Float[Tensor, "batch action"]:
        observations = self._observations(batch)
        if not self._episodes:
            # lerobot-rollout sends the task as text. lerobot-eval, with no clock, sends a list.
            self._is_real_time = isinstance(batch.get("task"), str)
            self._episodes = [self._begin(row) for row in range(len(observations))]
            atexit.register(self.reset)  # LeRobot does not tell a policy that it is done.
        actions = [e.act(seen) for e, seen in zip(self._episodes, observations, strict=True)]
        if self._is_real_time and self.check_rate:
            self._episodes[0].require_rate()
        return torch.from_numpy(np.stack(actions))

    def reset(self) -> None:
        """Ends the episodes under way, and writes their traces."""
        atexit.unregister(self.reset)
        while self._episodes:
            self._episodes.pop(0).finish(self._is_real_time)

    def _begin(self, row: int) -> Episode:
        if row == len(self.agents):
            first = self.agents[0]
            self.agents.append(Agent(first.policy, first.text, str(first.device)))
        number = next(self._numbers)
        conditions = Conditions(
            policy=self.name, overrides=self.overrides, seed=self.seed + number, episode=number
        )
        stem = self.folder and self.folder / f"episode_{number:04d}"
        return Episode(self.agents[row], conditions, stem)

    def _observations(self, batch: Mapping[str, Any]) -> list[RawObservation]:
        spec = self.spec
        for key in [IMAGES + camera for camera in spec.cameras] + [STATE] * bool(spec.state):
            if key not in batch:
                given = ", ".join(name for name in batch if name.startswith("observation."))
                raise InputError(
                    f"The policy needs {key}, and the robot gives {given}. "
                    "Name the cameras as in the demonstrations, or use --rename_map."
                )
        images = {camera: _pixels(batch[IMAGES + camera]) for camera in spec.cameras}
        rows = len(batch[STATE] if spec.state else images[spec.scene_camera])
        states = batch[STATE].float().cpu().numpy() if spec.state else np.zeros((rows, 0), "f")
        tasks = batch.get("task", "")
        return [
            {
                "images": {camera: pixels[row] for camera, pixels in images.items()},
                "state": states[row],
                "instruction": self._instruction(tasks if isinstance(tasks, str) else tasks[row]),
            }
            for row in range(rows)
        ]

    def _instruction(self, task: str) -> str:
        if task or not self.spec.has_language:
            return task
        if self.spec.bounds.only_instruction is None:
            raise InputError('This policy knows several tasks. Say which, with --task="...".')
        return self.spec.bounds.only_instruction


def _session_folder(traces: Path) -> Path:
    """It is tried now, since a trace is written only once the robot has moved."""
    try:
        traces.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=traces).close()
    except OSError as error:
        raise InputError(
            f"Traces cannot be written ({error}). Choose another --policy.traces, or null."
        ) from error
    return first_free(traces / f"{datetime.now():%Y-%m-%d_%H-%M-%S}")


def _pixels(images: Float[Tensor, "batch 3 height width"]) -> np.ndarray:
    """The camera's own bytes again, channels last."""
    levels = images if images.dtype == torch.uint8 else (255 * images).round_().byte()
    return levels.permute(0, 2, 3, 1).contiguous().cpu().numpy()
