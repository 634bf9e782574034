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


def write_video(path, images, codec="libx264"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, rate=FPS, options={"g": "12", "crf": "30"})
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        for image in images:
            file.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        file.mux(stream.encode())


def write_table(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), path)


def edit_rows(path, change):
    write_table(path, change(pq.read_table(path).to_pylist()))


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
            code = 1000 * episode + frame
            images.append(paint(code))
            rows.append(
                {
                    "observation.state": [float(code), 0.3],
                    "action": [code + 0.5],
                    "timestamp": float(np.float32(frame / FPS)),
                    "frame_index": frame,
                    "episode_index": episode,
                    "task_index": episode % len(tasks),
                }
            )
    for number, images in videos.items():
        write_video(root / VIDEO.format(number), images)
    write_table(root / ROWS, rows)
    write_table(root / "meta/episodes/chunk-000/file-000.parquet", episodes)
    listed = [{"task_index": n, "__index_level_0__": text} for n, text in enumerate(tasks)]
    write_table(root / "meta/tasks.parquet", listed[::-1])
    features = {CAMERA: "video", "observation.state": "float32", "action": "float32"}
    info = {
        "codebase_version": "v3.0",
        "fps": FPS,
        "features": {name: {"dtype": dtype} for name, dtype in features.items()},
        "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
    }
    (root / "meta/info.json").write_text(json.dumps(info))
    return root
