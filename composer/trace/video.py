"""A trace as a video: the cameras, the chosen slots and the skill, at the data's frame rate."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from composer.runtime.planner import Step
from composer.system.fonts import pillow_font
from composer.trace.callouts import callouts
from composer.trace.picture import ALERT, INK, spotlight
from composer.trace.slots import CameraSlots, by_camera, choice_in_words, label
from composer.trace.trace import DEFAULT_FPS, Trace

HEIGHT, LEAST_WIDTH = 384, 768
"""In pixels, of each camera's panel and of the whole video."""
FONT_SIZE, LINE_HEIGHT, MARGIN = 20, 28, 10
GUTTER, LABEL_SIZE, DOT = 144, 16, 4
"""The room for labels on each side of a panel of slots, their font size, and their dots' radius."""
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
        f"step {time}    {step.skill} ({chance})"
        + "    the demonstration's frames" * trace.is_recorded,
        choice_in_words(step, trace.agent.policy.vision.slot_cameras),
        "    ".join(filter(None, alerts)),
    )


def _frames(trace: Trace) -> Iterator[Image.Image]:
    planned_at, choices = None, []
    for time, (observation, step, *_) in enumerate(trace.moments):
        if step.planned_at != planned_at:
            planned_at = step.planned_at
            choices = [
                _choice(trace.scene(planned_at, camera), step, slots)
                for camera, slots in by_camera(step).items()
            ]
        panels = [*map(_panel, observation["images"].values()), *choices]
        strip = np.hstack(panels) if panels else np.zeros((0, 0, 3), np.uint8)
        margins = (0, CAPTION), (0, max(LEAST_WIDTH - strip.shape[1], 0)), (0, 0)
        frame = Image.fromarray(np.pad(strip, margins, constant_values=255))
        for row, (line, ink) in enumerate(
            zip(caption(trace, time), (INK, INK, ALERT), strict=True)
        ):
            font = _fitting_font(line, FONT_SIZE, frame.width - 2 * MARGIN)
            ImageDraw.Draw(frame).text(
                (MARGIN, len(strip) + MARGIN + row * LINE_HEIGHT), line, ink, font
            )
        yield frame


def _choice(image: np.ndarray, step: Step, slots: CameraSlots) -> np.ndarray:
    """The chosen slots, with a line from each to its label."""
    panel = _panel(spotlight(image, slots))
    if not slots.numbers:
        return panel
    picture = Image.fromarray(np.pad(panel, ((0, 0), (GUTTER,) * 2, (0, 0)), constant_values=255))
    pen = ImageDraw.Draw(picture)
    for slot, point, place, _ in callouts(slots.owners()):
        if slot in slots.chosen:
            dot, end = ((GUTTER + x * panel.shape[1], y * HEIGHT) for x, y in (point, place))
            pen.line([dot, end], INK)
            pen.ellipse([xy + side for side in (-DOT, DOT) for xy in dot], INK, "white")
            text = f" {label(step, slot)} "
            font = _fitting_font(text, LABEL_SIZE, GUTTER)
            pen.text(end, text, INK, font, anchor="lm" if place[0] else "rm")
    return np.asarray(picture)


def _fitting_font(text: str, size: int, room: int) -> ImageFont.FreeTypeFont:
    """Down to half of `size`, if the text would be wider than `room`."""
    length = pillow_font(text, size).getlength(text)
    return pillow_font(text, max(int(size * room / max(length, room)), size // 2))


def _panel(image: np.ndarray) -> np.ndarray:
    width = 2 * round(HEIGHT * image.shape[1] / image.shape[0] / 2)  # The codec needs even sides.
    return np.asarray(Image.fromarray(image).resize((width, HEIGHT)))
