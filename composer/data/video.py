"""Lists and decodes the frames of an episode's video."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from composer.data.dataset import Unreadable
from composer.data.lerobot_index import Clip
from composer.system.limits import require_frame_within

TOLERANCE = 0.25
"""How far a timestamp may be from its frame, in steps. Under a half, so that a drifting clock is
noticed before it reaches the next frame."""


def frame_times(clip: Clip, fps: float) -> np.ndarray:
    """When each of the clip's frames is shown, in seconds of its file. Nothing is decoded."""
    with _faults_named(clip.file):
        status = clip.file.stat()
        return _frame_times(clip, fps, (status.st_size, status.st_mtime_ns))


def video_frames(clip: Clip, times: np.ndarray, steps: slice, fps: float) -> Iterator[np.ndarray]:
    """The frames at `times[steps]`. `times` are the whole episode's, in seconds of the file."""
    if not len(shown := frame_times(clip, fps)):
        raise Unreadable(clip.file, "the video is shorter than its episode")
    nearest = shown[np.searchsorted((shown[:-1] + shown[1:]) / 2, times)]
    beyond = times > shown[-1] + 0.5 / fps
    # One time between two frames discredits them all: the others may meet a frame by chance.
    if (abs(nearest - times)[~beyond] > TOLERANCE / fps).any():
        raise Unreadable(
            clip.file,
            f"the video has {len(shown)} frames for {len(times)} rows, "
            "and no image for some rows' times",
        )
    with _opened(clip.file) as (file, stream):
        decoded, frame = file.decode(stream), None
        for wanted, missing in zip(nearest[steps], beyond[steps], strict=True):
            if missing:
                raise Unreadable(clip.file, "the video is shorter than its episode")
            if frame is None:
                file.seek(round(wanted / stream.time_base), stream=stream)
            while frame is None or frame.time < wanted - 1e-6:
                if (frame := next(decoded, None)) is None:
                    raise Unreadable(clip.file, "the video is truncated or damaged")
            if frame.time > wanted + 1e-6:
                raise Unreadable(clip.file, "the video has no image for this frame's time")
            yield frame.to_ndarray(format="rgb24")


@lru_cache(maxsize=16)
def _frame_times(clip: Clip, fps: float, version: object) -> np.ndarray:
    start, end, times = clip.start - TOLERANCE / fps, clip.end - TOLERANCE / fps, []
    with _opened(clip.file) as (file, stream):
        if clip.start > 0:
            file.seek(int(clip.start / stream.time_base), stream=stream)
        for packet in file.demux(stream):
            if packet.pts is None or packet.is_discard:
                continue
            # Packets come in the order of decoding, and none is shown before it is decoded.
            if packet.dts is not None and packet.dts * stream.time_base >= end:
                break
            times.append(float(packet.pts * stream.time_base))
    return np.sort([time for time in times if start <= time < end])


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    import av

    with _faults_named(path), path.open("rb") as raw, av.open(raw, "r", format="mp4") as file:
        stream = file.streams.video[0]
        require_frame_within((stream.codec_context.height, stream.codec_context.width, 3), path)
        stream.codec_context.thread_count = 1  # Episodes are shared among processes instead.
        yield file, stream


@contextmanager
def _faults_named(path: Path) -> Iterator[None]:
    import av

    try:
        yield
    except FileNotFoundError:
        raise Unreadable(path, "the file is missing") from None
    except (av.FFmpegError, IndexError, OSError) as error:
        raise Unreadable(path, "the video is truncated or damaged") from error
