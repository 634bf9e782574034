"""Judges what a running policy is given: its cameras, its state and its instruction.

A broken sensor is refused. An instruction that fits nothing in view makes the robot hold still.
The agent, the server and the ONNX graph share these tests, so they never branch on a value.
"""

from collections.abc import Mapping
from typing import NamedTuple

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int, UInt8
from torch import Tensor, nn

from composer.policy.envelope import UNBOUNDED, Column
from composer.policy.model import Policy
from composer.runtime.limits import Columns, State
from composer.system.errors import InputError
from perception.text import Language

Image = UInt8[Tensor, "height width 3"]

CAMERA_FAULTS = (
    "",
    "is blank",
    "shows only noise",
    "is frozen: its image stays the same while the robot moves",
)
"""By their numbers in the ONNX graph's `camera_faults`."""
UNKNOWN_WORDS, NOT_IN_VIEW = 1, 2
"""The reasons to hold still, as the ONNX graph's `held` numbers them."""
NOTHING_FITS = "nothing in view fits the instruction"
ROUGHNESS_PIXELS = 3
"""Roughness compares pixels this far apart, since resizing makes neighbours alike."""
SAME_WORD = 0.7
"""The cosine from which two tokens are one word. Other sentences move a word's token far less."""
IN_VIEW_SCORE = -1.0
"""The selector learns to score the task's objects well above 0, and all others well below."""
NEVER = 1e9
THINGS_SHOWN = 8


class Refusal(InputError):
    """An observation that the policy must not act on."""


class Watch(NamedTuple):
    """What the guard carries from one decision to the next."""

    fingerprints: list[Tensor]
    """For each camera, sums that change whenever its image does."""
    states: list[State]
    """For each camera, the state at the time when it first gave that image."""
    unseen: Tensor
    """The policy steps since the task's object was last in view."""


class Guard(nn.Module):
    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.spec, self.envelope = policy.spec, policy.spec.bounds
        self.known_words = policy.known_words if self.envelope.known_words else None
        self.state, self.spans = Columns(self.envelope.state), state_spans(self.envelope.state)
        tolerance = policy.model.execution.state_tolerance
        slack = UNBOUNDED if tolerance is None else tolerance * self.spans
        self.low, self.high = self.state.low - slack, self.state.high + slack
        self.checks_cameras = policy.model.execution.check_cameras
        self.checks_instruction = policy.model.execution.check_instruction

    def new_watch(self) -> Watch:
        sizes = self.spec.cameras.values()
        return Watch(
            [torch.full((height + width,), -1.0) for height, width in sizes],
            [torch.zeros(self.spec.state) for _ in sizes],
            torch.tensor(NEVER),
        )

    def state_faults(self, state: State) -> Bool[Tensor, " state"]:
        state = self.state.nearest_turn(state, self.state.middle)
        return ~((state >= self.low) & (state <= self.high))

    def camera_faults(
        self, images: Mapping[str, Image], state: State, watch: Watch
    ) -> tuple[list[Int[Tensor, ""]], Watch]:
        """For each camera, its index into `CAMERA_FAULTS`."""
        faults, fingerprints, states = [], [], []
        for (camera, bounds), last, then in zip(
            self.envelope.cameras.items(), watch.fingerprints, watch.states, strict=True
        ):
            brightness, contrast, roughness, fingerprint = image_statistics(images[camera])
            darkest, brightest = bounds.flat_shades or (UNBOUNDED, UNBOUNDED)
            is_new_shade = (brightness < darkest) | (brightness > brightest)
            then = torch.where((fingerprint == last).all(), then, state)
            fault = torch.where(self.motion(then, state) > bounds.most_unseen_motion, 3, 0)
            fault = torch.where(roughness > bounds.most_roughness, 2, fault)
            fault = torch.where((contrast < bounds.least_contrast) & is_new_shade, 1, fault)
            faults.append(fault * int(self.checks_cameras))
            fingerprints.append(fingerprint)
            states.append(then)
        return faults, Watch(fingerprints, states, watch.unseen)

    def motion(self, before: State, after: State) -> Tensor:
        """The largest move of a column, as a share of its span."""
        moves = (self.state.nearest_turn(after, before) - before).abs() / self.spans
        return F.pad(moves, (0, 1)).max()

    def reason_to_hold(
        self, language: Language, scores: Float[Tensor, " slots"], watch: Watch, steps: Tensor
    ) -> tuple[Int[Tensor, ""], Watch]:
        """0, `UNKNOWN_WORDS` or `NOT_IN_VIEW`. `steps` have passed since the last decision."""
        reason, unseen = torch.tensor(0), watch.unseen
        if self.checks_instruction and self.envelope.sees_targets:
            unseen = torch.where(scores.max() > IN_VIEW_SCORE, 0.0, unseen + steps)
            reason = torch.where(unseen > self.envelope.patience, NOT_IN_VIEW, reason)
        if self.checks_instruction and self.known_words is not None:
            cosines = F.normalize(language.words[0].float(), dim=-1) @ self.known_words.T
            is_known = ((cosines.amax(-1) > SAME_WORD) & language.is_word[0]).any()
            reason = torch.where(is_known.cpu(), reason, UNKNOWN_WORDS)
        return reason, watch._replace(unseen=unseen)

    def require_state(self, state: State) -> None:
        for index in self.state_faults(state).nonzero().flatten().tolist():
            column, names = self.envelope.state[index], self.spec.state_names
            name = names[index] if names else f"column {index}"
            raise Refusal(
                f"'state' is far outside the demonstrations: {name} "
                f"is {state[index]:.4g}, and they had {column.low:.4g} to {column.high:.4g}. "
                "Check its units and the order of its columns."
            )

    def require_cameras(self, images: Mapping[str, Image], state: State, watch: Watch) -> Watch:
        faults, watch = self.camera_faults(images, state, watch)
        for camera, fault in zip(self.envelope.cameras, faults, strict=True):
            if fault:
                raise Refusal(f"Camera '{camera}' {CAMERA_FAULTS[fault]}. Check the camera.")
        return watch

    def in_words(self, reason: int) -> str:
        if reason == UNKNOWN_WORDS:
            things = ", ".join(self.envelope.things[:THINGS_SHOWN])
            known = f", such as: {things}" if things else ""
            return f"the instruction names nothing that the policy was trained on{known}"
        return NOTHING_FITS if reason == NOT_IN_VIEW else ""


def image_statistics(image: Image) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Brightness and contrast (of 255), roughness (about 1.1 for pure noise), and a fingerprint."""
    pixels = image.float()
    sums = pixels[..., 0] + pixels[..., 1] + pixels[..., 2]
    mean, fingerprint = sums.mean(), torch.cat([sums.sum(1), sums.sum(0)])
    deviation = (sums - mean).square().mean().sqrt()
    steps = (sums[:, ROUGHNESS_PIXELS:] - sums[:, :-ROUGHNESS_PIXELS]).abs().mean()
    return mean / 3, deviation / 3, steps / deviation.clamp(min=1e-3), fingerprint


def state_spans(columns: list[Column]) -> State:
    """The scale on which each column's departures are judged.

    It is the column's range. One that hardly moved borrows from its own size or from the others.
    """
    low, high = (torch.tensor([getattr(c, end) for c in columns]) for end in ("low", "high"))
    ranges = high - low
    usual = ranges[ranges > 0].median() if ranges.any() else 1.0
    return ranges.maximum(low.abs().maximum(high.abs()).clamp(min=float(usual)) / 4)
