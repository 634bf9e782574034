"""What a policy asks of the computer and of the robot."""

from typing import Any

import numpy as np
import torch

from composer.runtime import Agent
from composer.trace.trace import Trace


class CostTally:
    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.seconds: list[float] = []
        self.jolts: list[np.ndarray] = []

    def add(self, trace: Trace) -> None:
        self.seconds += [trace.moments[time].seconds for time in trace.takeovers.values()]
        policy = self.agent.policy
        actions = np.stack([step.action for step in trace.steps[:: trace.hold]])
        scaled = actions / policy.action_scaling.half_range.cpu().numpy()
        self.jolts.append(np.abs(np.diff(np.delete(scaled, policy.spec.switches, 1), 2, axis=0)))

    def summary(self) -> dict[str, Any]:
        policy, jolts = self.agent.policy, np.concatenate(self.jolts)
        return {
            "latency_ms": 1000 * float(np.median(self.seconds)),
            "device": self.agent.device.type,
            "threads": torch.get_num_threads(),
            "jitter": float(jolts.sum() / max(jolts.size, 1)),
            "parameters": sum(weight.numel() for weight in policy.parameters()),
            "head_parameters": sum(weight.numel() for weight in policy.head.parameters()),
        }
