"""Trains LeRobot's ACT on one task, for given CPU times. It runs in LeRobot's environment.

LeRobot's defaults would take under a thousand steps in an hour on a CPU. So the model is made
smaller, the images are halved, and the time spent on decoding them is not counted.
"""

import argparse
import time
from itertools import chain, repeat
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from lerobot.configs import FeatureType
from lerobot.datasets import LeRobotDataset
from lerobot.policies import make_pre_post_processors
from lerobot.policies.act.configuration_act import ACTConfig
from lerobot.policies.act.modeling_act import ACTPolicy
from lerobot.utils.constants import IMAGENET_STATS
from lerobot.utils.feature_utils import dataset_to_policy_features
from safetensors.torch import load_file
from torch.nn.functional import avg_pool2d
from torch.utils.data import DataLoader

CHUNK, BATCH, FRAME_STRIDE = 36, 8, 2
SETTINGS = {
    "chunk_size": CHUNK,
    "n_action_steps": 18,
    "dim_model": 192,
    "dim_feedforward": 768,
    "n_encoder_layers": 2,
    "n_vae_encoder_layers": 1,
    "dropout": 0.0,
    "optimizer_lr": 3e-4,
    "optimizer_lr_backbone": 3e-5,
    "pretrained_backbone_weights": None,  # The same weights come from the Hub.
    "device": "cpu",
    "push_to_hub": False,
}


def decoded(dataset: LeRobotDataset) -> list[dict[str, torch.Tensor]]:
    cameras = dataset.meta.camera_keys
    return [
        {key: row[key] for key in ("action", "action_is_pad", "observation.state")}
        | {key: avg_pool2d(row[key], 2).half() for key in cameras}
        for row in map(dataset.__getitem__, range(0, len(dataset), FRAME_STRIDE))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("out", type=Path)
    parser.add_argument("minutes", type=int, nargs="+", help="CPU times after which it is saved")
    options = parser.parse_args()
    torch.manual_seed(0)
    ahead = {"action": [step / 30 for step in range(CHUNK)]}
    dataset = LeRobotDataset(
        "local/so101", options.data, list(range(0, 150, 3)), delta_timestamps=ahead
    )
    features = dataset_to_policy_features(dataset.meta.features)
    for key in dataset.meta.camera_keys:
        features[key].shape = (3, *(side // 2 for side in features[key].shape[1:]))
        dataset.meta.stats[key] |= {name: torch.tensor(v) for name, v in IMAGENET_STATS.items()}
    inputs = {key: one for key, one in features.items() if one.type is not FeatureType.ACTION}
    config = ACTConfig(
        input_features=inputs, output_features={"action": features["action"]}, **SETTINGS
    )
    policy = ACTPolicy(config).train()
    weights = load_file(hf_hub_download("timm/resnet18.tv_in1k", "model.safetensors"))
    assert not policy.model.backbone.load_state_dict(weights, strict=False).missing_keys
    before, after = make_pre_post_processors(config, dataset_stats=dataset.meta.stats)
    optimizer = config.get_optimizer_preset().build(policy.get_optim_params())
    batches = chain.from_iterable(repeat(DataLoader(decoded(dataset), BATCH, shuffle=True)))
    started, losses = time.process_time(), []
    for minutes in sorted(options.minutes):
        for batch in batches:
            images = {key: batch[key].float() for key in dataset.meta.camera_keys}
            loss, parts = policy(before(batch | images))
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(policy.parameters(), 10)
            optimizer.step()
            losses.append(parts["l1_loss"])
            if time.process_time() - started > 60 * minutes:
                break
        for part in (policy, before, after):
            part.save_pretrained(options.out / str(minutes))
        print(
            f"{minutes} minutes: {len(losses)} steps, L1 {sum(losses[-50:]) / 50:.3f}", flush=True
        )


if __name__ == "__main__":
    main()
