"""A two-joint arm under position control, in degrees, whose camera shows both joints."""

import json

import h5py
import numpy as np

SAID = ("lift the red block", "put the banana on the plate")
RECIPE = """
data: {root: arm.hdf5}
encoder: {kind: conv, widths: [4], readout: softmax}
text: {clip: clip, words: words, queries: 1}
selector: {kind: global}
router: {width: 32, layers: 0, skills: 1}
head: {kind: regression, trunk: mlp, width: 32, blocks: 1, horizon: 6, rank: 2}
execution: {execute: 3}
stages:
  policy: {train: [router, head], losses: {action: 1}, steps: 2, batch_size: 32}
hardware: {precision: fp32}
evaluation: {episodes: 0}
"""


def picture(joints):
    image = np.full((36, 48, 3), 200, np.uint8)
    for row, angle in zip((6, 22), joints, strict=False):
        left = 2 + int(np.clip(angle, 0, 70) / 2)
        image[row : row + 8, left : left + 8] = 220, 30, 30
    return image


def seen(joints, said=SAID[0]):
    return {"images": {"top": picture(joints)}, "state": np.float32(joints), "instruction": said}


def sweep(episode):
    """The first joint rises by 2 degrees a step, and the second by 1."""
    return np.arange(31)[:, None] * [2.0, 1.0] + episode


def write(path, paths, actions=None, draw=picture, said=SAID):
    """Each path is an episode's joints. Unless `actions` says otherwise, it aims at the next."""
    with h5py.File(path, "w") as file:
        for number, joints in enumerate(paths):
            demo = file.create_group(f"data/demo_{number}")
            demo["obs/state"] = np.float32(joints[:-1])
            demo["actions"] = np.float32(actions(joints) if actions else joints[1:])
            if draw:
                demo["obs/top_image"] = [draw(row) for row in joints[:-1]]
            demo.attrs["ep_meta"] = json.dumps({"lang": said[number % len(said)]})
