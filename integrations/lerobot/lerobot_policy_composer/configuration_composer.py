"""The options that LeRobot's commands take as `--policy.NAME`."""

from dataclasses import dataclass, field
from typing import NoReturn

import draccus
from lerobot.configs import PolicyFeature, PreTrainedConfig

NO_TRAINING = "LeRobot cannot train this policy. Run: python -m composer.fit lerobot data.root=PATH"


@PreTrainedConfig.register_subclass("composer")
@dataclass
class ComposerConfig(PreTrainedConfig):
    # Policy Composer's settings, such as '["execution.delay=3"]'.
    overrides: list[str] = field(default_factory=list)
    # Each session's traces go to a new folder in this one. With null, none are kept.
    traces: str | None = "outputs/traces"
    # Episode n draws its noise from this seed plus n.
    seed: int = 0
    # Stops a robot whose loop runs faster than the demonstrations did.
    check_rate: bool = True
    # The order of the joints in the state and the action. It comes from the policy.
    action_feature_names: list[str] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        # --policy.pretrained_path reads no config.json, so it also takes a run or an older policy.
        if self.pretrained_path and not self.output_features:
            # Every command of LeRobot imports this module, so composer is imported only now.
            from composer.policy.config import read_stored
            from composer.policy.lerobot_config import lerobot_config

            name = policy_name(self.pretrained_path, self.pretrained_revision)
            described = lerobot_config(read_stored(name).spec)
            for key in ("input_features", "output_features"):
                setattr(self, key, draccus.decode(dict[str, PolicyFeature], described[key]))
            self.action_feature_names = described["action_feature_names"]

    @property
    def observation_delta_indices(self) -> None:
        return None

    action_delta_indices = reward_delta_indices = observation_delta_indices

    def get_optimizer_preset(self) -> NoReturn:
        raise NotImplementedError(NO_TRAINING)

    get_scheduler_preset = get_optimizer_preset

    def validate_features(self) -> None:
        """The policy checks each observation itself."""


def policy_name(path: object, revision: str | None) -> str:
    return f"{path}@{revision}" if revision else str(path)
