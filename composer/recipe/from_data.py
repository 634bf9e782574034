"""Works out the settings that a recipe leaves to the data, by giving them as `auto`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from composer.recipe.layers import Setting
from composer.recipe.origins import last_setting, matches
from composer.recipe.stages import Stage

AUTO_KEYS = "head.horizon execution.execute stages.*.steps"
CHUNK_SECONDS, EXECUTED_SECONDS = 1.2, 0.4
SHORTEST_CHUNK, LONGEST_CHUNK, LEAST_EXECUTED = 16, 64, 4
USUAL_FPS = 20
"""For data that does not state its rate."""
LEAST_SAMPLES, SAMPLES_A_ROOT_FRAME = 300_000, 2000
"""A stage's samples grow with the square root of the frames, since more data is more repetitive."""


class DataSize(NamedTuple):
    frames: int = 10_000
    fps: float | None = None


def is_auto(setting: Setting) -> bool:
    return setting.value == "auto" and len(setting.key) > 1 and matches(setting, AUTO_KEYS)


def decided(settings: Sequence[Setting], size: DataSize) -> list[Setting]:
    """The settings with a number for each `auto`. It suits any number that the user has given."""

    def given(key: str) -> int | None:
        setting = last_setting(settings, key)
        return setting.value if setting and isinstance(setting.value, int) else None

    fps, delay = size.fps or USUAL_FPS, given("execution.delay") or 0
    horizon = given("head.horizon") or max(
        min(round(CHUNK_SECONDS * fps), LONGEST_CHUNK),
        SHORTEST_CHUNK,
        given("execution.execute") or 0,
        2 * delay,
    )
    execute = min(max(round(EXECUTED_SECONDS * fps), LEAST_EXECUTED, delay), horizon)
    samples = max(LEAST_SAMPLES, SAMPLES_A_ROOT_FRAME * math.sqrt(size.frames))

    def number(setting: Setting) -> int:
        if setting.key[0] != "stages":
            return horizon if setting.key[0] == "head" else execute
        batch = given(f"stages.{setting.key[1]}.batch_size")
        return 100 * math.ceil(samples / (batch or Stage.model_fields["batch_size"].default) / 100)

    return [replace(s, value=number(s), is_decided=True) if is_auto(s) else s for s in settings]


def account(settings: Sequence[Setting], size: DataSize | None) -> list[str]:
    """A sentence on what was decided, if anything was."""
    final = {setting.key: setting for setting in settings}.values()
    made = ", ".join(f"{'.'.join(s.key)}={s.value}" for s in final if s.is_decided)
    data = "data that is yet to be recorded"
    if size:
        rate = (
            f"at {size.fps:g} Hz" if size.fps else f"of an unstated rate, taken as {USUAL_FPS} Hz"
        )
        data = f"{size.frames} frames {rate}"
    return [f"for {data}, this run takes {made}."] if made else []
