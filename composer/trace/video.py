"""A trace as a video: the cameras, the chosen slots and the skill."""

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from composer.trace.picture import INK, spotlight
from composer.trace.slots import by_camera, choice_in_words
from composer.trace.trace import Trace

HEIGHT, CAPTION, STEPS_A_SECOND = 384, 68, 10


def write_video(trace: Trace, path: Path) -> None:
    with av.open(str(path.absolute()), "w") as file:
        stream = file.add_stream("libx264", rate=STEPS_A_SECOND)
        for time, frame in enumerate(_frames(trace)):
            if not time:
                stream.codec_context.width, stream.codec_context.height = frame.size
            file.mux(stream.encode(av.VideoFrame.from_image(frame)))
        file.mux(stream.encode())


def _frames(trace: Trace) -> Iterator[Image.Image]:
    font, planned_at, choices = ImageFont.load_default(22), None, []
    for time, (observation, step, intervention, *_) in enumerate(trace.moments):
        if step.planned_at != planned_at:
            planned_at = step.planned_at
            choices = [
                _panel(spotlight(trace.scene(planned_at, camera), slots))
                for camera, slots in by_camera(step).items()
            ]
        strip = np.hstack([*map(_panel, observation["images"].values()), *choices])
        frame = Image.fromarray(np.pad(strip, ((0, CAPTION), (0, 0), (0, 0)), constant_values=255))
        chance = "forced" if intervention.force_skill else f"{step.skill_probs[step.skill]:.0%}"
        caption = f"step {time}    {step.skill} ({chance})\n{choice_in_words(step)}"
        ImageDraw.Draw(frame).text((12, HEIGHT + 8), caption, INK, font)
        yield frame


def _panel(image: np.ndarray) -> np.ndarray:
    width = 2 * round(HEIGHT * image.shape[1] / image.shape[0] / 2)  # The codec needs even sides.
    return np.asarray(Image.fromarray(image).resize((width, HEIGHT)))
