"""`composer/Pursuit-v0`: a disc chases another past obstacles. The arena runs from -1 to 1."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from composer.envs import split_number
from composer.envs.conventions import checked_action, observation_space
from composer.system.errors import InputError

SIDE, STEPS, WALL = 64, 60, 0.92
STRIDE = 0.12
"""How far the agent moves in a step at full speed."""
RADIUS, OBSTACLE_RADIUS, CATCH = 0.07, 0.14, 0.16
OBSTACLES, OBSTACLES_APART, LEAST_START = 4, 0.62, 1.0
HIT = RADIUS + OBSTACLE_RADIUS
SHY = HIT + 0.12
"""The target turns away at this distance from an obstacle's centre."""
DISTRACTORS = {
    "darter": ((240, 200, 30), 0.06, 1.2, 0.0, 0.0),
    "circler": ((150, 70, 200), 0.09, 0.7, 0.35, 0.0),
    "drifter": ((40, 190, 210), 0.11, 0.3, 0.0, 1.2),
}
"""Each one's colour, radius, speed, and the mean and the deviation of its turn in a step."""
AGENT, TARGET, OBSTACLE = (30, 80, 220), (30, 170, 60), (210, 50, 40)
WANDER = 0.25
"""The deviation of the target's turn in a step, in radians."""


class PursuitEnv(gymnasium.Env):
    """The reward is the distance gained on the target, with +1 for a catch and -1 for a hit."""

    def __init__(self, split: str = "exam", distractors: int = 3, speed: float = 0.4) -> None:
        """`speed` is the target's, as a share of the agent's."""
        if not 0 <= distractors <= len(DISTRACTORS):
            raise InputError(f"There are 0 to {len(DISTRACTORS)} distractors, not {distractors}.")
        self.split, self.kinds = split_number(split), dict([*DISTRACTORS.items()][:distractors])
        gaits = [(speed, 0, WANDER), *(kind[2:] for kind in self.kinds.values())]
        self.speeds, self.turns, self.wanders = np.array(gaits).T
        self.action_space = spaces.Box(-1, 1, (2,), np.float32)
        self.observation_space = observation_space(
            {"img": SIDE}, spaces.Box(-1, 1, (2,), np.float64)
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        super().reset(seed=seed)
        drawn = int(self.np_random.integers(2**63))
        # Apart, so that a start is the same with any number of distractors.
        self.rng, self.others = np.random.default_rng([drawn, self.split]).spawn(2)
        self.agent, target, self.obstacles = _layout(self.rng)
        self.movers = np.vstack([target, self.others.uniform(-WALL, WALL, (len(self.kinds), 2))])
        self.headings = (
            2 * np.pi * np.append(self.rng.random(), self.others.random(len(self.kinds)))
        )
        self.steps, self.has_hit = 0, False
        return self._observe()

    def step(self, action: np.ndarray) -> tuple[dict[str, Any], float, bool, bool, dict[str, Any]]:
        velocity, before = checked_action(action, 2), self.gap
        self.agent = (self.agent + STRIDE * velocity / max(1, np.hypot(*velocity))).clip(
            -WALL, WALL
        )
        self._move_others()
        self.steps, self.has_hit = self.steps + 1, bool(self.clearances.min() < 0)
        observation, info = self._observe()
        reward = before - self.gap + info["success"] - self.has_hit
        return observation, reward, info["success"] or self.has_hit, self.steps >= STEPS, info

    @property
    def gap(self) -> float:
        return float(np.linalg.norm(self.movers[0] - self.agent))

    @property
    def clearances(self) -> np.ndarray:
        """How far the agent is from touching each obstacle."""
        return np.linalg.norm(self.obstacles - self.agent, axis=1) - HIT

    def segmentation(self) -> dict[str, np.ndarray]:
        """Each thing's visible pixels. For measuring only."""
        masks, covered = {}, np.zeros((SIDE, SIDE), bool)
        for name, (cover, _) in reversed(self._discs().items()):
            masks[name] = (cover > 0.5) & ~covered
            covered |= masks[name]
        return masks

    def _move_others(self) -> None:
        noise = np.append(self.rng.normal(), self.others.normal(size=len(self.kinds)))
        self.headings += self.turns + self.wanders * noise
        way = np.stack([np.cos(self.headings), np.sin(self.headings)], 1)
        for away in self.movers[0] - self.obstacles:
            if away @ away < SHY**2 and away @ way[0] < 0:
                way[0] -= 2 * (away @ way[0]) * away / (away @ away)
        way *= np.where(np.abs(self.movers + STRIDE * self.speeds[:, None] * way) > WALL, -1, 1)
        self.movers += STRIDE * self.speeds[:, None] * way
        self.headings = np.arctan2(way[:, 1], way[:, 0])

    def _discs(self) -> dict[str, tuple[np.ndarray, tuple[int, int, int]]]:
        """The share of each pixel that a thing covers, and its colour. Later ones lie on top."""
        others = zip(self.kinds.items(), self.movers[1:], strict=True)
        things = {name: (centre, kind[1], kind[0]) for (name, kind), centre in others}
        things |= {
            f"obstacle {n}": (c, OBSTACLE_RADIUS, OBSTACLE) for n, c in enumerate(self.obstacles)
        }
        things |= {"agent": (self.agent, RADIUS, AGENT), "target": (self.movers[0], RADIUS, TARGET)}
        centres, radii, colours = zip(*things.values(), strict=True)
        x, y = np.array(centres, np.float32).T[:, :, None, None]
        across = (np.arange(SIDE, dtype=np.float32) + 0.5) * 2 / SIDE - 1
        distances = np.sqrt((across - x) ** 2 + (across[:, None] + y) ** 2)
        covers = (0.5 + (np.array(radii, np.float32)[:, None, None] - distances) * (SIDE / 2)).clip(
            0, 1
        )
        return dict(zip(things, zip(covers, colours, strict=True), strict=True))

    def _observe(self) -> tuple[dict[str, Any], dict[str, Any]]:
        planes = np.full((3, SIDE, SIDE), 245, np.float32)
        for cover, colour in self._discs().values():
            planes += cover * (np.array(colour, np.float32)[:, None, None] - planes)
        observation = {
            "images": {"img": np.dstack([*planes.round().astype(np.uint8)])},
            "state": self.agent.copy(),
        }
        return observation | {"instruction": ""}, {
            "task": "chase",
            "kind": "chase",
            "targets": ["target"],
            "success": self.gap < CATCH and not self.has_hit,
            "measures": {"hit": float(self.has_hit)},
        }


def _layout(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The agent, the target and the obstacles. One obstacle stands between the first two."""
    while True:
        ends, obstacles = (
            rng.uniform(-WALL, WALL, (256, 2, 2)),
            rng.uniform(-0.7, 0.7, (256, OBSTACLES, 2)),
        )
        obstacles[:, 0] = ends.mean(1) + rng.uniform(-0.1, 0.1, (256, 2))
        between = np.linalg.norm(obstacles[:, :, None] - obstacles[:, None], axis=-1)
        fits = (between + np.eye(OBSTACLES) > OBSTACLES_APART).all((1, 2))
        fits &= (np.linalg.norm(ends[:, :, None] - obstacles[:, None], axis=-1) > SHY).all((1, 2))
        fits &= np.linalg.norm(ends[:, 0] - ends[:, 1], axis=-1) > LEAST_START
        if fits.any():
            agent, target = ends[fits.argmax()]
            return agent, target, obstacles[fits.argmax()]
