"""A world in which one decision earns a reward at once, so that learning from it takes seconds."""

import os

import gymnasium
import numpy as np
from miniatures import dots

GOAL = 2.0
"""The second action column succeeds above this. The demonstration of this start has 0."""


class Corridor(gymnasium.Env):
    action_space = gymnasium.spaces.Box(-10, 10, (2,))

    def __init__(self, fault="", after=0, goal=GOAL):
        self.fault, self.after, self.goal, self.resets = fault, after, goal, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.frames, self.resets = iter(dots(0)), self.resets + 1
        return self._seen(), {"success": False}

    def step(self, action):
        reward = float(action[1])
        if self.resets > self.after:
            if self.fault == "exit":
                os._exit(1)
            reward = {"nan": np.nan, "": reward}[self.fault]
        return self._seen(), reward, True, False, {"success": bool(action[1] > self.goal)}

    def _seen(self):
        frame = next(self.frames)
        return {"images": frame["images"], "state": frame["state"]}


gymnasium.register("Corridor-v0", Corridor, disable_env_checker=True)
