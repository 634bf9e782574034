"""Keeps actions within the demonstrated range and step size, and holds the robot still.

The agent, the server and the ONNX graph all run this one module, so it never branches on a value.
"""

from collections.abc import Sequence

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from composer.data.angles import wrap
from composer.policy.envelope import UNBOUNDED, Column
from composer.policy.spec import Spec

Action = Float[Tensor, " action"]
State = Float[Tensor, " state"]
Chunk = Float[Tensor, "steps action"]


class Columns(nn.Module):
    """An envelope's columns as tensors."""

    def __init__(self, columns: Sequence[Column]) -> None:
        super().__init__()
        self.low, self.high, self.step, self.period, self.period_start = (
            torch.tensor([getattr(column, name) for column in columns], dtype=torch.float32)
            for name in ("low", "high", "step", "period", "period_start")
        )
        self.has_angles = any(column.period for column in columns)
        self.middle = (self.low + self.high) / 2
        self.is_angle, self.period = self.period > 0, self.period.masked_fill(self.period == 0, 1)

    def nearest_turn(self, values: Tensor, reference: Tensor) -> Tensor:
        """Adds whole turns to each angle, to bring it within half a turn of `reference`."""
        if not self.has_angles:
            return values
        return torch.where(self.is_angle, reference + wrap(values - reference, self.period), values)

    def as_recorded(self, values: Tensor) -> Tensor:
        """Wraps each angle where the data does."""
        return self.nearest_turn(values, self.period_start + self.period / 2)


class ActionLimits(nn.Module):
    def __init__(self, spec: Spec, margin: float | None) -> None:
        """`margin` widens every limit by this share. None lifts them."""
        super().__init__()
        described = spec.bounds.action
        self.columns = columns = Columns(described)

        def each(name: str) -> Tensor:
            return torch.tensor([getattr(c, name) or 0 for c in described], dtype=torch.float32)

        self.is_velocity, self.offset = each("is_velocity") > 0, each("offset")
        self.state_gains = torch.zeros(spec.state, spec.action)
        for index, column in enumerate(described):
            if column.state_column is not None:
                self.state_gains[column.state_column, index] = column.gain
        self.is_switch = torch.tensor([column in spec.switches for column in range(spec.action)])
        self.has_switches = bool(spec.switches)
        self.largest = spec.action_limit or UNBOUNDED

        lifted = UNBOUNDED if margin is None else 0
        slack = (margin or 0) * (columns.high - columns.low) + lifted
        # A velocity may always come down to 0.
        self.low = (columns.low - slack).minimum(self.still(columns.low))
        self.high = (columns.high + slack).maximum(self.still(columns.high))
        self.step, self.lead = (
            x * (1 + (margin or 0)) + lifted for x in (columns.step, each("lead"))
        )

    def forward(
        self, chunk: Chunk, state: State, previous: Action, has_previous: Tensor, is_held: Tensor
    ) -> tuple[Chunk, Bool[Tensor, "steps action"]]:
        """The actions to execute, and where a limit cut them back.

        Each step is limited from the action before it. If there is none, a position target is
        limited from the robot's present position.
        """
        at_rest = self.legal(state @ self.state_gains + self.offset)
        previous = torch.where(has_previous, previous, at_rest)
        wanted = self.columns.nearest_turn(self.legal(chunk), self.columns.middle)
        in_range = wanted.clamp(self.low, self.high)
        actions, cut = [], []
        action, reach = previous, torch.where(has_previous, self.step, self.lead)
        for target in in_range.unbind():
            target = self.columns.nearest_turn(target, action)
            action, reach = target.clamp(action - reach, action + reach), self.step
            actions.append(action)
            cut.append(action != target)
        limited = (torch.stack(cut) | (in_range != wanted)) & ~is_held
        moving = self.columns.as_recorded(torch.stack(actions))
        return torch.where(is_held, self.still(previous), moving), limited

    def still(self, previous: Action) -> Action:
        """The action that holds the robot still after `previous`."""
        return previous.masked_fill(self.is_velocity, 0)

    def legal(self, actions: Tensor) -> Tensor:
        """Brings actions into the form that the data's format prescribes."""
        clamped = actions.clamp(-self.largest, self.largest)
        if not self.has_switches:
            return clamped
        return torch.where(self.is_switch, 2 * (actions > 0) - 1, clamped)

    def share_of_lead(self, action: Action, state: State) -> Tensor:
        """How far position targets are from the state, where 1 is the most that is allowed."""
        at_rest = state @ self.state_gains + self.offset
        gaps = (self.columns.nearest_turn(action, at_rest) - at_rest).abs()
        return (gaps / self.lead.clamp(min=1e-30)).amax()
