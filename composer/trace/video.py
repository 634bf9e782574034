"""A trace as a video: the cameras, the chosen slots and the skill."""

from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

from composer.trace.picture import INK, spotlight
from composer.trace.trace import Trace

HEIGHT, CAPTION, STEPS_A_SECOND = 384, 44, 10


def write_video(trace: Trace, path: Path) -> None:
    with av.open(str(path.absolute()), "w") as file:
        stream = file.add_stream("libx264", rate=STEPS_A_SECOND)
        for time in range(len(trace.moments)):
            frame = _frame(trace, time)
            if not time:
                stream.codec_context.width, stream.codec_context.height = frame.size
            file.mux(stream.encode(av.VideoFrame.from_image(frame)))
        file.mux(stream.encode())


def _frame(trace: Trace, time: int) -> Image.Image:
    observation, step, intervention, *_ = trace.moments[time]
    views = [*observation["images"].values(), spotlight(trace.scene(step.planned_at), step)]
    # The codec needs even sides.
    sizes = [(2 * round(HEIGHT * view.shape[1] / view.shape[0] / 2), HEIGHT) for view in views]
    strip = np.hstack(
        [
            np.asarray(Image.fromarray(view).resize(size))
            for view, size in zip(views, sizes, strict=True)
        ]
    )
    frame = Image.fromarray(np.pad(strip, ((0, CAPTION), (0, 0), (0, 0)), constant_values=255))
    chance = "forced" if intervention.force_skill else f"{step.skill_probs[step.skill]:.0%}"
    caption = f"step {time}    {step.skill} ({chance})    slots {step.slots}"
    ImageDraw.Draw(frame).text((12, HEIGHT + 10), caption, INK, font_size=22)
    return frame
