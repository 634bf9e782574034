"""Measures the envelope: the ranges, steps, images and words that the demonstrations showed."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from composer.data.angles import around_mean, shortest
from composer.data.cache import FrameCache
from composer.data.screening import BLACK
from composer.policy.envelope import ActionColumn, CameraBounds, Column, Envelope
from composer.policy.model import Policy
from composer.policy.slot_vision import SlotVision
from composer.runtime.guard import image_statistics, state_spans
from composer.system import limits
from composer.training.action_kinds import how_to_hold, last_step_weights
from composer.training.frozen import Sentences, find_slots_at
from perception.names import candidate_names, phrases_in
from perception.slots import is_present
from perception.text import TextEncoder
from skills.selector import TopK

FRAMES_SEEN, STARTS_SEEN = 256, 96
BLANK, NOISE, FROZEN = 2.0, 0.9, 0.2
"""The usual contrast, roughness and unseen motion at which a camera is refused. Each gives way
where the demonstrations came near it."""
FRAMES_SEARCHED, SAME_SHADE = 2000, 5
"""In how many frames flat images are looked for, and by how many levels their shade may vary."""
RELIABLY, SAME_EMBEDDING = 0.95, 0.99

C = TypeVar("C", bound=Column)


@torch.no_grad()
def fit_envelope(
    policy: Policy, frames: FrameCache, sentences: Sentences, text: TextEncoder
) -> None:
    spec, said = policy.spec, set(frames.instructions)
    state = [Column(**facts) for facts in _columns(frames, frames.state, spec.state_periods)]
    action = _columns(frames, frames.action, spec.action_periods)
    things = candidate_names(frames.instructions, [])[1:]
    known_words = _known_words(text, sorted(said), things)
    envelope = Envelope(
        state=state,
        action=[
            ActionColumn(**facts, **hold)
            for facts, hold in zip(action, how_to_hold(frames, spec), strict=True)
        ],
        cameras={camera: _camera(policy, frames, camera, state) for camera in spec.cameras},
        things=things,
        known_words=len(known_words),
        only_instruction=min(said) if len(said) == 1 else None,
        sees_targets=spec.has_language and _sees_targets(policy, frames, sentences),
        patience=int(np.median(frames.lengths)),
        last_step=last_step_weights(frames) if spec.history > 1 else [],
    )
    policy.set_envelope(envelope, known_words)


def widen_envelope(policy: Policy, earlier: Policy) -> None:
    """Adds what an earlier policy's demonstrations showed, since this one goes on from it."""
    new, old = policy.spec.bounds, earlier.spec.envelope
    if old is None:
        return

    def both(column: C, other: C) -> C:
        turns = round((column.low - other.low) / column.period) if column.period else 0
        low, high = (end + turns * column.period for end in (other.low, other.high))
        wider = {"low": min(column.low, low), "high": max(column.high, high)}
        return other.model_copy(update=wider | {"step": max(column.step, other.step)})

    words = policy.known_words[:0]  # A policy without known words takes every instruction.
    if new.known_words and old.known_words:
        known = earlier.known_words.to(policy.device)
        is_new = (policy.known_words @ known.T).amax(-1) < SAME_EMBEDDING
        words = torch.cat([known, policy.known_words[is_new]])[: limits.COUNT]
    is_only = new.only_instruction == old.only_instruction
    widened = {
        "state": list(map(both, new.state, old.state)),
        "action": list(map(both, new.action, old.action)),
        "things": list(dict.fromkeys([*old.things, *new.things])),
        "known_words": len(words),
        "only_instruction": new.only_instruction if is_only else None,
    }
    policy.set_envelope(new.model_copy(update=widened), words)


def _columns(
    frames: FrameCache, values: np.ndarray, periods: Mapping[int, float]
) -> list[dict[str, Any]]:
    """Each column's range and largest step, over every frame of every episode."""
    typical = around_mean(values[frames.typical_rows()], periods)
    middle = typical.mean(0, np.float64)
    low, high, step, least = np.zeros((4, values.shape[1]))
    for first, length in zip(frames.first_rows, frames.lengths, strict=True):
        episode = values[first : first + length].astype(np.float64)
        offsets = shortest(episode - middle, periods)
        low, high = np.minimum(low, offsets.min(0)), np.maximum(high, offsets.max(0))
        steps = np.abs(shortest(np.diff(episode, axis=0), periods))
        step, least = np.maximum(step, steps.max(0, initial=0)), np.minimum(least, episode.min(0))
    if frames.lengths.max() < 2:
        step = high - low
    facts = [
        {"low": centre + below, "high": centre + above, "step": largest}
        for centre, below, above, largest in zip(middle, low, high, step, strict=True)
    ]
    for column, period in periods.items():
        is_signed = least[column] < -period / 100
        facts[column] |= {"period": period, "period_start": -period / 2 if is_signed else 0}
    return facts


def _camera(policy: Policy, frames: FrameCache, camera: str, state: list[Column]) -> CameraBounds:
    execute, spans = policy.model.execution.execute, state_spans(state).numpy()
    rows = frames.sampler([0]).draw(0, FRAMES_SEEN, 2 * execute + 1).rows[:, [0, execute, -1]]
    contrasts, roughnesses, unseen = [], [], [0.0]
    for now, *later in rows:
        image, *later_images = frames.images(camera, np.array([now, *later]))
        _, contrast, roughness, _ = image_statistics(torch.from_numpy(image))
        contrasts.append(float(contrast))
        roughnesses.append(float(roughness))
        for row, other in zip(later, later_images, strict=True):
            if np.array_equal(image, other):
                moved = shortest(frames.state[row] - frames.state[now], policy.spec.state_periods)
                unseen.append(float((np.abs(moved) / spans).max(initial=0)))
    # A stray black frame in the data must not switch the test off.
    return CameraBounds(
        least_contrast=min(BLANK, float(np.quantile(contrasts, 0.03)) / 2),
        flat_shades=_flat_shades(frames, camera),
        most_roughness=max(NOISE, 1.1 * float(np.quantile(roughnesses, 0.99))),
        most_unseen_motion=max(FROZEN, 2 * max(unseen)),
    )


def _flat_shades(frames: FrameCache, camera: str) -> tuple[float, float] | None:
    """A working camera shows a flat image close to a plain surface. Black or white, it is dead."""
    rows, shades = frames.typical_rows(), []
    for row in rows[:: len(rows) // FRAMES_SEARCHED + 1]:
        brightness, contrast, *_ = image_statistics(torch.from_numpy(frames.images(camera, row)))
        if contrast < BLANK and BLACK < brightness < 255 - BLACK:
            shades.append(float(brightness))
    return (min(shades) - SAME_SHADE, max(shades) + SAME_SHADE) if shades else None


def _known_words(text: TextEncoder, instructions: list[str], things: list[str]) -> Tensor:
    """A unit embedding for each word that names a thing, such that every instruction has one."""
    none = torch.zeros(0, text.word_width)
    if not all(instruction.split() for instruction in instructions):
        return none

    def first_tokens(phrases: list[str]) -> set[int]:
        words = [word for phrase in phrases for word in phrase.split()]
        pieces = (text.word_tokenizer.encode(word, add_special_tokens=False).ids for word in words)
        return {ids[0] for ids in pieces if ids}

    wanted = first_tokens(things)
    embeddings: dict[int, list[Tensor]] = defaultdict(list)
    for instruction in instructions:
        ids = text.tokens([instruction]).word_ids[0].tolist()
        # One that names no common thing, such as "wave", is known by its own words.
        choices = (wanted, first_tokens(phrases_in(instruction)), first_tokens([instruction]))
        own = next((found for choice in choices if (found := choice & set(ids))), set(ids))
        if rare := {token for token in own if len(embeddings[token]) < 4}:
            words = text([instruction]).words[0].float().cpu()
            for token in rare:
                embeddings[token].append(words[ids.index(token)])
    if len(embeddings) > limits.COUNT:
        return none  # Data with so many things has an open vocabulary.
    return F.normalize(
        torch.stack([torch.stack(some).mean(0) for some in embeddings.values()]), dim=-1
    )


def _sees_targets(policy: Policy, frames: FrameCache, sentences: Sentences) -> bool:
    """Whether nearly every demonstration begins with a slot that the selector scores above 0."""
    vision = policy.vision
    if not (isinstance(vision, SlotVision) and isinstance(vision.selector, TopK)):
        return False
    policy.cpu().eval()
    episodes = np.unique(np.linspace(0, len(frames.lengths) - 1, STARTS_SEEN).astype(int))
    best = []
    for some in np.array_split(episodes, len(episodes) // 16 + 1):
        rows = frames.first_rows[some]
        slots, state = find_slots_at(policy, frames, rows).slots, torch.tensor(frames.state[rows])
        slots = vision.centred(slots, policy.state_normalizer.normalize(state))
        task = vision.reader(*sentences[some]).flatten(1)
        best.append(vision.selector.score(slots, is_present(slots), task).amax(-1))
    return bool((torch.cat(best) > 0).float().mean() >= RELIABLY)
