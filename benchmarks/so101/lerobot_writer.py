"""Runs in LeRobot's environment, and writes a dataset as `lerobot-record` does.

It reads pickles from standard input: the frame rate and the robot's features, then each episode's
length followed by its frames, and 0 at the end.
"""

import pickle
import sys
from functools import partial

from lerobot.datasets import LeRobotDataset
from lerobot.utils.feature_utils import build_dataset_frame, hw_to_dataset_features


def main(out: str) -> None:
    receive = partial(pickle.load, sys.stdin.buffer)
    fps, joints, cameras = receive()
    features = hw_to_dataset_features(joints, "action")
    features |= hw_to_dataset_features(joints | cameras, "observation")
    dataset = LeRobotDataset.create(
        "local/so101",
        fps,
        features,
        out,
        robot_type="so_follower",
        streaming_encoding=True,
        encoder_drop_on_full=False,
        encoder_threads=1,
    )
    while length := receive():
        for _ in range(length):
            observation, action, task = receive()
            frame = build_dataset_frame(features, observation, "observation")
            frame |= build_dataset_frame(features, action, "action")
            dataset.add_frame(frame | {"task": task})
        dataset.save_episode()
    dataset.finalize()


if __name__ == "__main__":
    main(sys.argv[1])
