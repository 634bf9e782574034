"""Lists and decodes the frames of an episode's video, whatever its container and codec."""

import math
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from composer.data.dataset import Unreadable
from composer.system.limits import require_frame_within

TOLERANCE = 0.25
"""How far a timestamp may be from its frame, in steps. Under a half, so that a drifting clock is
noticed before it reaches the next frame."""
CONTAINERS = "mov,mp4,matroska,webm,avi,mpegts,mpeg,nut,flv,ogg,ivf,asf,h264,hevc"
"""FFmpeg also knows playlists, which would make it open other files or the network."""
SEEKS = 3
"""How many key frames are tried, each earlier than the last, before decoding from the start."""


class Clip(NamedTuple):
    """An episode's part of a video file, in seconds from the file's first frame."""

    file: Path
    start: float = 0.0
    end: float = math.inf


class _Index(NamedTuple):
    """A file's frames, in the order in which they are shown."""

    times: np.ndarray
    """In seconds from the first."""
    stamps: np.ndarray
    """Presentation timestamps, by which a decoded frame is known. Some containers have none."""
    key_stamps: np.ndarray
    """Those of the key frames, from which decoding can start."""


def frame_times(clip: Clip, fps: float) -> np.ndarray:
    """When each of the clip's frames is shown. Nothing is decoded."""
    times = _index(clip.file, fps).times
    first, stop = times.searchsorted(np.array([clip.start, clip.end]) - TOLERANCE / fps)
    return times[first:stop]


def video_frames(clip: Clip, times: np.ndarray, steps: slice, fps: float) -> Iterator[np.ndarray]:
    """The frames at `times[steps]`. `times` are the whole episode's, in seconds of the file."""
    if not len(shown := frame_times(clip, fps)):
        raise Unreadable(clip.file, "the video is shorter than its episode")
    nearest = np.searchsorted((shown[:-1] + shown[1:]) / 2, times)
    beyond = times > shown[-1] + 0.5 / fps
    # One time between two frames discredits them all: the others may meet a frame by chance.
    if (abs(shown[nearest] - times)[~beyond] > TOLERANCE / fps).any():
        raise Unreadable(
            clip.file,
            f"the video has {len(shown)} frames for {len(times)} rows, "
            "and no image for some rows' times",
        )
    index = _index(clip.file, fps)
    numbers = (index.times.searchsorted(shown[0]) + nearest[steps]).tolist()
    with closing(_decoded_from(clip.file, index, numbers[0])) as decoded:
        at, frame = -1, None
        for wanted, missing in zip(numbers, beyond[steps], strict=True):
            if missing:
                raise Unreadable(clip.file, "the video is shorter than its episode")
            while at < wanted:
                at, frame = next(decoded, (wanted, None))
            if frame is None:
                raise Unreadable(clip.file, "the video is truncated or damaged")
            if at > wanted:
                raise Unreadable(clip.file, "the video has no image for this frame's time")
            yield frame.to_ndarray(format="rgb24")


def _decoded_from(path: Path, index: _Index, first: int) -> Generator[tuple[int, Any], None, None]:
    """Decoded frames with their numbers, from frame `first` or an earlier one.

    A seek may land too late. Containers seek by decoding time, and in an open GOP the frames shown
    just before a key frame are stored after it, yet need the key frame before.
    """
    import av

    if not len(index.stamps):
        with _opened(path) as (file, stream):
            yield from enumerate(file.decode(stream))
        return
    keys = index.key_stamps[1 : index.key_stamps.searchsorted(index.stamps[first], "right")]
    for key in [*keys[::-1][:SEEKS].tolist(), None]:
        with _opened(path) as (file, stream):
            frames = (
                (int(index.stamps.searchsorted(frame.pts)), frame) for frame in file.decode(stream)
            )
            if key is not None:
                try:
                    file.seek(key, stream=stream)
                    at, frame = next(frames)
                except (av.FFmpegError, StopIteration):
                    continue
                if at > first or not frame.key_frame:
                    continue
                yield at, frame
            yield from frames
            return


def _index(path: Path, fps: float) -> _Index:
    with _faults_named(path):
        status = path.stat()
    return _read_index(path, fps, (status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=32)
def _read_index(path: Path, fps: float, version: object) -> _Index:
    import av

    packets = []
    with _opened(path) as (file, stream):
        with suppress(av.FFmpegError):  # The episodes before a damaged place are sound.
            for packet in file.demux(stream):
                if packet.size and not packet.is_discard:
                    packets.append((packet.pts, packet.is_keyframe))
        # AVI stores only the order of decoding, which B-frames make differ from that of showing.
        reordered = file.format.name in ("avi", "asf") and stream.codec_context.has_b_frames
        unit = float(stream.time_base)
    distinct = {stamp for stamp, _ in packets} - {None}
    if reordered or not packets or len(distinct) < len(packets):
        return _Index(np.arange(len(packets)) / fps, np.zeros(0), np.zeros(0))
    stamps, is_key = np.array(sorted(packets)).T
    return _Index((stamps - stamps[0]) * unit, stamps, stamps[is_key == 1])


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    import av

    allowed = {"format_whitelist": CONTAINERS}
    with _faults_named(path), path.open("rb") as raw, av.open(raw, "r", options=allowed) as file:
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
