"""The policy as LeRobot sees it. `composer.robot.lerobot.Driver` does the work."""

from pathlib import Path
from typing import Any, NoReturn, Self

from lerobot.configs import PreTrainedConfig
from lerobot.policies import PreTrainedPolicy
from torch import Tensor

from composer.robot.lerobot import Driver
from lerobot_policy_composer.configuration_composer import NO_TRAINING, ComposerConfig, policy_name

OWN_CHUNKS = (
    "This policy runs its own chunks, since its limits and its trace need every step. For "
    "real-time chunking, pass --policy.overrides='[\"execution.delay=3\"]'."
)


class ComposerPolicy(PreTrainedPolicy):
    config_class = ComposerConfig
    name = "composer"

    def __init__(self, config: ComposerConfig, path: str | None = None, **_: Any) -> None:
        super().__init__(config)
        if path is None:
            raise ValueError("Name a trained policy, with --policy.path=RUN/policy.")
        self.driver = Driver(
            path, config.device, config.overrides, config.traces, config.seed, config.check_rate
        )

    @classmethod
    def from_pretrained(
        cls,
        pretrained_name_or_path: str | Path,
        *,
        config: ComposerConfig | None = None,
        revision: str | None = None,
        **_: Any,
    ) -> Self:
        path = pretrained_name_or_path
        config = config or PreTrainedConfig.from_pretrained(path, revision=revision)
        return cls(config, policy_name(path, revision)).eval()

    def reset(self) -> None:
        self.driver.reset()

    def select_action(self, batch: dict[str, Any], **_: Any) -> Tensor:
        return self.driver.act(batch)

    def chunk_inference_spec(self, *_: Any, **__: Any) -> NoReturn:
        """LeRobot asks this before it starts an asynchronous engine or connects a robot."""
        raise NotImplementedError(OWN_CHUNKS)

    predict_action_chunk = chunk_inference_spec

    def forward(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(NO_TRAINING)

    get_optim_params = forward
