"""A trace as a video: the cameras, the chosen slots and the skill, at the data's frame rate."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

from composer.system.fonts import pillow_font
from composer.trace.picture import ALERT, INK, spotlight
from composer.trace.slots import by_camera, choice_in_words
from composer.trace.trace import DEFAULT_FPS, Trace

HEIGHT, LEAST_WIDTH = 384, 768
"""In pixels, of each camera's panel and of the whole video."""
FONT_SIZE, LINE_HEIGHT, MARGIN = 20, 28, 10
CAPTION = 3 * LINE_HEIGHT + 2 * MARGIN


def write_video(trace: Trace, path: Path) -> None:
    rate = Fraction(trace.fps or DEFAULT_FPS).limit_denominator(1001)
    with av.open(str(path.absolute()), "w") as file:
        stream = file.add_stream("libx264", rate=rate)
        for time, frame in enumerate(_frames(trace)):
            if not time:
                stream.codec_context.width, stream.codec_context.height = frame.size
            file.mux(stream.encode(av.VideoFrame.from_image(frame)))
        file.mux(stream.encode())


def caption(trace: Trace, time: int) -> tuple[str, str, str]:
    """The lines under a step's frame: its skill, its slots, and what overruled the head."""
    _, step, intervention, *_ = trace.moments[time]
    chance = "forced" if intervention.force_skill else f"{step.skill_probs[step.skill]:.0%}"
    limited = ", ".join(trace.action_names[column] for column in step.limited)
    alerts = [step.held and f"held still: {step.held}", limited and f"limited: {limited}"]
    return (
        f"step {time}    {step.skill} ({chance})",
        choice_in_words(step, trace.agent.policy.vision.slot_cameras),
        "    ".join(filter(None, alerts)),
    )


def _frames(trace: Trace) -> Iterator[Image.Image]:
    planned_at, choices = None, []
    for time, (observation, step, *_) in enumerate(trace.moments):
        if step.planned_at != planned_at:
            planned_at = step.planned_at
            choices = [
                _panel(spotlight(trace.scene(planned_at, camera), slots))
                for camera, slots in by_camera(step).items()
            ]
        panels = [*map(_panel, observation["images"].values()), *choices]
        strip = np.hstack(panels) if panels else np.zeros((0, 0, 3), np.uint8)
        margins = (0, CAPTION), (0, max(LEAST_WIDTH - strip.shape[1], 0)), (0, 0)
        frame = Image.fromarray(np.pad(strip, margins, constant_values=255))
        for row, (line, ink) in enumerate(
            zip(caption(trace, time), (INK, INK, ALERT), strict=True)
        ):
            _write(frame, line, len(strip) + MARGIN + row * LINE_HEIGHT, ink)
        yield frame


def _write(frame: Image.Image, line: str, top: int, ink: str) -> None:
    """Draws one line of text, smaller if it would not fit."""
    room, length = frame.width - 2 * MARGIN, pillow_font(line, FONT_SIZE).getlength(line)
    size = max(int(FONT_SIZE * room / max(length, room)), FONT_SIZE // 2)
    ImageDraw.Draw(frame).text((MARGIN, top), line, ink, pillow_font(line, size))


def _panel(image: np.ndarray) -> np.ndarray:
    width = 2 * round(HEIGHT * image.shape[1] / image.shape[0] / 2)  # The codec needs even sides.
    return np.asarray(Image.fromarray(image).resize((width, HEIGHT)))
