"""Registers the policy type `composer`. LeRobot finds the other modules by their names."""

from lerobot_policy_composer.configuration_composer import ComposerConfig

__all__ = ["ComposerConfig"]
