"""Writes small LeRobot datasets, in which every value tells its episode and its frame."""

import json

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FPS, CAMERA = 30, "observation.images.top"
ROWS, VIDEO = "data/chunk-000/file-000.parquet", f"videos/{CAMERA}/chunk-000/file-{{:03d}}.mp4"


def painted(code):
    """Sixteen stripes, one for each bit, which no codec can blur into another number."""
    bits = (code >> np.arange(16)) & 1
    return np.tile(np.repeat(40 + 180 * bits, 4)[None, :, None], (32, 1, 3)).astype(np.uint8)


def code_in(image):
    return int((image[16, 2::4, 0] > 128) @ (1 << np.arange(16)))


def write_video(path, images, codec="libx264", options=None, container=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", container) as file:
        stream = file.add_stream(codec, rate=FPS, options=options or {"g": "12", "crf": "30"})
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        for image in images:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        file.mux(stream.encode())


def write_table(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), path)


def edit_rows(path, change):
    write_table(path, change(pq.read_table(path).to_pylist()))


def edit_info(root, change):
    info = json.loads((root / "meta/info.json").read_bytes())
    (root / "meta/info.json").write_text(json.dumps(info | change(info)))


def write_v2(root, lengths, numbers=None):
    """As `write_v3`, with files for each episode. `numbers` are the episodes' own."""
    paths = {
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/{episode_index:06d}.mp4",
    }
    episodes = []
    for number, length in zip(numbers or range(len(lengths)), lengths, strict=True):
        parts = {"episode_chunk": 0, "episode_index": number, "video_key": CAMERA}
        rows, video = (root / path.format(**parts) for path in paths.values())
        write_table(rows, [row_of(number, frame, 0) for frame in range(length)])
        write_video(video, [painted(1000 * number + frame) for frame in range(length)])
        episodes.append({"episode_index": number, "length": length})
    (root / "meta").mkdir()
    (root / "meta/episodes.jsonl").write_text("\n".join(map(json.dumps, episodes)))
    (root / "meta/tasks.jsonl").write_text(json.dumps({"task_index": 0, "task": "left"}))
    return write_info(root, "v2.1", **paths)


def row_of(episode, frame, task):
    code = 1000 * episode + frame
    return {
        "observation.state": [float(code), 0.3],
        "action": [code + 0.5],
        "timestamp": float(np.float32(frame / FPS)),
        "frame_index": frame,
        "episode_index": episode,
        "task_index": task,
    }


def write_info(root, version, **paths):
    kinds = {CAMERA: "video", "observation.state": "float32", "action": "float32"}
    features = {name: {"dtype": dtype} for name, dtype in kinds.items()}
    info = {"codebase_version": version, "fps": FPS, "features": features, **paths}
    (root / "meta/info.json").write_text(json.dumps(info))
    return root


def write_v3(root, lengths=(20, 24, 28), per_file=2, tasks=("left", "right"), paint=painted):
    """The state's first column and the image are 1000 x episode + frame."""
    rows, episodes, videos = [], [], {}
    for episode, length in enumerate(lengths):
        images = videos.setdefault(episode // per_file, [])
        episodes.append(
            {
                "episode_index": episode,
                "length": length,
                "data/chunk_index": 0,
                "data/file_index": 0,
                f"videos/{CAMERA}/chunk_index": 0,
                f"videos/{CAMERA}/file_index": episode // per_file,
                f"videos/{CAMERA}/from_timestamp": len(images) / FPS,
                f"videos/{CAMERA}/to_timestamp": (len(images) + length) / FPS,
            }
        )
        for frame in range(length):
            images.append(paint(1000 * episode + frame))
            rows.append(row_of(episode, frame, episode % len(tasks)))
    for number, images in videos.items():
        write_video(root / VIDEO.format(number), images)
    write_table(root / ROWS, rows)
    write_table(root / "meta/episodes/chunk-000/file-000.parquet", episodes)
    listed = [{"task_index": n, "__index_level_0__": text} for n, text in enumerate(tasks)]
    write_table(root / "meta/tasks.parquet", listed[::-1])
    return write_info(
        root,
        "v3.0",
        data_path="data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        video_path="videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
    )
