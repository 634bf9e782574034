"""Decodes the frames of a video that belong to given times."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from composer.data.dataset import Unreadable
from composer.limits import require_frame_within


def video_frames(path: Path, times: np.ndarray, fps: float, end: float) -> Iterator[np.ndarray]:
    """`times` rise, in seconds of this file. What lies beyond `end` is another episode's."""
    import av

    margin = 0.5 / fps
    try:
        with path.open("rb") as raw, av.open(raw, "r", format="mp4") as file:
            stream = file.streams.video[0]
            require_frame_within((stream.codec_context.height, stream.codec_context.width, 3), path)
            stream.codec_context.thread_count = 1  # Episodes are shared among processes instead.
            assert stream.time_base is not None
            file.seek(int((times[0] + margin / 2) / stream.time_base), stream=stream)
            decoded, frame = file.decode(stream), None
            for time in times:
                while frame is None or frame.time < time - margin:
                    if time > end - margin or (frame := next(decoded, None)) is None:
                        raise Unreadable(path, "the video is shorter than its episode")
                if frame.time > time + margin:
                    raise Unreadable(path, "the video has no image for this frame's time")
                yield frame.to_ndarray(format="rgb24")
    except FileNotFoundError:
        raise Unreadable(path, "the file is missing") from None
    except (av.FFmpegError, IndexError, OSError) as error:
        raise Unreadable(path, "the video is truncated or damaged") from error
