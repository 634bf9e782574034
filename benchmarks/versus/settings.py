"""What each side runs. The models are LeRobot's defaults, and our recipes set to match them."""

from typing import NamedTuple

REQUIREMENT = "lerobot[training,diffusion,pusht]"
VARIABLES = {
    "HF_HUB_OFFLINE": "1",
    # Freed memory is kept, as our own commands keep it. It can halve LeRobot's times.
    "MALLOC_MMAP_THRESHOLD_": "4000000000",
    "MALLOC_TRIM_THRESHOLD_": "8000000000",
}


def flags(group: str, **values: object) -> list[str]:
    return [f"--{group}.{name}={value}" for name, value in values.items()]


ALWAYS = [
    *flags("trackio", enable="false", push_to_hub="false"),
    *flags("policy", push_to_hub="false", pretrained_backbone_weights="null", device="cpu"),
    "--dataset.repo_id=local/data",
    "--num_workers=0",
]
COMPILE = flags("policy", compile_model="true", compile_mode="default")


class Model(NamedTuple):
    ours: list[str]
    theirs: list[str]
    compiles: tuple[bool, ...]
    repeats: int
    """Of a chunk."""


MODELS = {
    # Without dropout, since LeRobot has more of it and would be slowed more. It cannot compile ACT.
    "act": Model(
        ["act", "head.blocks=1", "head.dropout=0", "hardware.workers=0"],
        flags("policy", type="act", dropout=0, optimizer_fused="true"),
        compiles=(False,),
        repeats=50,
    ),
    "diffusion": Model(
        [
            *("diffusion_policy", "head.horizon=64", "head.sampler=ddim", "head.steps=10"),
            *("execution.execute=32", "augmentation.shift=0", "stages.policy.ema=0"),
            "hardware.workers=0",
        ],
        [
            *flags("policy", type="diffusion", use_group_norm="true"),
            *flags("policy", noise_scheduler_type="DDIM", num_inference_steps=10),
            "--use_policy_training_preset=false",  # Its preset has no fused optimiser.
            *flags("optimizer", type="adam", fused="true", lr=1e-4),
            *flags("scheduler", type="diffuser", num_warmup_steps=1),
        ],
        compiles=(True, False),
        repeats=5,
    ),
}

OUR_PUSHT = ["stages.policy.steps=2800", "stages.policy.batch_size=512"]
OUR_PUSHT += ["router.endings=false", "execution.magnify=2.2"]
THEIR_PUSHT = [
    *flags("policy", type="diffusion", down_dims="[64,128]", horizon=16, n_action_steps=8),
    *flags("policy", n_obs_steps=1, resize_shape="[64,64]", crop_ratio=0.94),
    *flags("policy", noise_scheduler_type="DDIM", num_inference_steps=10, prediction_type="sample"),
    *flags("policy", optimizer_lr=1e-3, scheduler_warmup_steps=50),
]
"""The best of four small settings after four minutes each, by the mean best reward."""
