"""The most that a file may ask for. All lie far above real use, and are checked before the work."""

from math import prod

from composer.system.errors import InputError

RECIPE_BYTES, RECIPE_VALUES, NESTING = 2**17, 20_000, 32
"""Values are counted with aliases written out. `extends` may nest as deep as sections may."""
COUNT, WIDTH, BATCH, STEPS, EPISODES = 4096, 16_384, 2**20, 10**9, 10**6
"""The most layers, slots or skills; a layer's width; a batch; a stage's steps; rollouts."""
WEIGHTS = 10**10
JSON_BYTES = 2**27
SIDE, COLUMNS = 8192, 16_384
FRAME_BYTES, BLOCK_BYTES = 2**28, 2**32
"""Unpacked: one frame's file, and a block of frames that can only be read together."""
EPISODE_FRAMES, FRAMES = 10**6, 2 * 10**9


def require_within(amount: float, most: int, place: object, unit: str) -> None:
    if amount > most:
        raise InputError(f"{place} has {amount:,} {unit}, and the limit is {most:,}.")


def require_frame_within(shape: tuple[int, ...], place: object) -> None:
    """`shape` is that of one image, state or action."""
    if len(shape) == 3:
        require_within(max(shape), SIDE, place, "pixels a side")
        require_within(prod(shape), FRAME_BYTES, place, "values in an image")
    else:
        require_within(prod(shape), COLUMNS, place, "columns")
