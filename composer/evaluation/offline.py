"""Measures a policy without a simulator, by its error on episodes that training never saw.

An error means little by itself. So it is set against two baselines that have learned nothing, and
against the same policy when its cameras show black, or another episode.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from composer.data.angles import around_mean, shortest
from composer.data.dataset import Dataset, Episode
from composer.evaluation.verdict import BLACK, OTHER, POLICY, REPEAT, STILL, Errors, verdict
from composer.policy.normalizer import ROUNDING
from composer.runtime.memory import Memory
from composer.runtime.planner import Planner, Request
from composer.system.console import track

EPISODES, DECISIONS = 16, 320
"""At most this many episodes are read, and this many decisions are spread over them."""
NONE_HELD_OUT = "No episode was held out, so there is no verdict. Train with data.held_out=0.1."

Frames = list[dict[str, Any]]


class Recording(NamedTuple):
    actions: np.ndarray
    moments: dict[int, Frames]
    """By step, the frames that a decision there would have seen, oldest first."""


def measure_offline(planner: Planner, dataset: Dataset, seed: int) -> dict[str, Any]:
    """The `offline` entry of the results."""
    if (held_out := dataset.held_out()) is None:
        return unmeasured(NONE_HELD_OUT)
    spec, episodes = planner.policy.spec, held_out.sample(EPISODES)
    count = DECISIONS // len(episodes)
    # A single held-out episode borrows its wrong images from a training episode.
    lender = next((e for e in dataset if e.span != episodes[0].span), episodes[0])
    other = _read(planner, episodes[-1] if len(episodes) > 1 else lender, count)
    misses, owners, actions = defaultdict(list), [], []
    for number, episode in enumerate(track(episodes, "Measuring offline", len(episodes))):
        own = _read(planner, episode, count)
        for step, chunks in _predictions(planner, own, other, seed):
            truth = np.full(chunks[POLICY].shape, np.nan)
            shown = own.actions[step : step + len(truth)]
            truth[: len(shown)] = shown
            for name, chunk in chunks.items():
                misses[name].append(shortest(chunk - truth, spec.action_periods))
            owners.append(number)
        other = own
        actions.append(own.actions)

    values = around_mean(np.concatenate(actions), spec.action_periods)
    deviation = np.ma.masked_where(
        np.ptp(values, 0) <= ROUNDING * abs(values).max(0), values.std(0)
    )
    # Steps past an episode's end do not count, nor do columns that never vary.
    missed = {name: np.ma.masked_invalid(np.array(rows)) for name, rows in misses.items()}
    errors = Errors({name: miss / deviation for name, miss in missed.items()}, np.array(owners))
    return {
        "episodes": [episode.span.number for episode in episodes],
        "decisions": len(owners),
        "fps": spec.fps,
        "columns": spec.action_names or [str(column) for column in range(spec.action)],
        "error": {name: errors.mean(name) for name in missed},
        "by_step": {name: abs(x).mean((0, 2)).tolist() for name, x in errors.misses.items()},
        "by_column": {name: abs(x).mean((0, 1)).tolist() for name, x in missed.items()},
        "verdict": verdict(errors, spec.fps),
    }


def unmeasured(reason: str) -> dict[str, Any]:
    return {"episodes": [], "error": None, "verdict": [reason]}


def _read(planner: Planner, episode: Episode, count: int) -> Recording:
    """Decodes the episode once, and keeps the frames of `count` evenly spread decisions."""
    spec, settings = planner.policy.spec, planner.policy.model.execution
    past = max(settings.glance, settings.history - 1)
    # The first frame has no action before it to repeat.
    steps = np.unique(np.linspace(min(1, len(episode) - 1), len(episode) - 1, count).astype(int))
    windows = {step: range(max(0, step - past), step + 1) for step in steps.tolist()}
    wanted, kept, actions = set().union(*windows.values()), {}, []
    for step, frame in enumerate(episode):
        actions.append(frame["action"])
        if step in wanted:
            kept[step] = spec.checked(frame)
    moments = {step: [kept[n] for n in window] for step, window in windows.items()}
    return Recording(np.array(actions, np.float64), moments)


def _predictions(
    planner: Planner, own: Recording, other: Recording, seed: int
) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
    """For each decision, its step and the chunk of each predictor."""
    spec, horizon = planner.policy.spec, planner.policy.model.head.horizon
    lent = list(other.moments.values())
    for index, (step, frames) in enumerate(own.moments.items()):
        last = own.actions[max(0, step - 1)]
        views = {POLICY: [frame["images"] for frame in frames]}
        if spec.cameras:
            black = {camera: 0 * image for camera, image in frames[-1]["images"].items()}
            # As far into the other episode, so that the images mislead only about this scene.
            wrong = [frame["images"] for frame in lent[index * len(lent) // len(own.moments)]]
            views |= {
                BLACK: [black] * len(frames),
                OTHER: (wrong[:1] * step + wrong)[-len(frames) :],
            }
        chunks = {}
        for name, images in views.items():
            *earlier, now = (f | {"images": shown} for f, shown in zip(frames, images, strict=True))
            memory = Memory(planner.policy)
            for frame, action in zip(earlier, own.actions[step - len(earlier) :], strict=False):
                memory = memory.after(frame, action)
            noise = torch.Generator().manual_seed(seed + step)
            chunks[name] = planner.plan(
                memory, now, Request(now["instruction"]), noise, guarded=False
            ).chunk
        still = spec.holding_action(frames[-1]["state"], last)
        yield (
            step,
            chunks | {STILL: np.tile(still, (horizon, 1)), REPEAT: np.tile(last, (horizon, 1))},
        )
