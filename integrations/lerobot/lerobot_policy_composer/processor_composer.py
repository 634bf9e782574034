"""The policy normalises for itself, so LeRobot's processors only rename cameras."""

from typing import Any

from lerobot.processor import (
    PolicyProcessorPipeline,
    RenameObservationsProcessorStep,
    make_policy_processor_pipelines,
)

from lerobot_policy_composer.configuration_composer import ComposerConfig


def make_composer_pre_post_processors(
    config: ComposerConfig, preprocessor_overrides: dict[str, Any] | None = None, **_: Any
) -> tuple[PolicyProcessorPipeline, PolicyProcessorPipeline]:
    renaming = (preprocessor_overrides or {}).get("rename_observations_processor", {})
    return make_policy_processor_pipelines([RenameObservationsProcessorStep(**renaming)], [])


make_composer_pre_post_processors_from_pretrained = make_composer_pre_post_processors
