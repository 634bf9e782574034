"""Varies a batch of decisions, as the recipe's `augmentation` section says."""

import torch
from torch import Tensor

from composer.policy.model import Policy
from composer.recipe.stages import Augmentation
from composer.training.batches import Batch
from perception.augmentation import shifted


def augmented(batch: Batch, settings: Augmentation, policy: Policy) -> Batch:
    if settings.shift:
        batch = with_shifted_images(batch, settings, policy.spec.scene_camera)
    return with_drift(batch, settings.drift, policy) if settings.drift else batch


def with_drift(batch: Batch, most: float, policy: Policy) -> Batch:
    """Puts the robot off course, with actions that return to it before the next decision.

    In a smooth demonstration the state already shows where the robot is going. A policy that
    relies on that keeps to a wrong course, whatever it sees.
    """
    state, actions = batch["state"], batch["actions"]
    followed = set(policy.model.actions.relative_to or ()) - {None, *policy.spec.state_periods}
    is_moved = state.new_tensor([column in followed for column in range(state.shape[1])])
    offset = most * torch.rand_like(state[:, :1]) * is_moved * (batch["other_state"] - state)
    steps = torch.arange(1, actions.shape[1] + 1, device=state.device)[:, None]
    left = (1 - steps / policy.model.execution.execute).clamp(min=0)
    return batch | {
        "state": state + offset,
        "past_state": batch["past_state"] + offset[:, None],
        "previous_action": batch["previous_action"] + policy.origin(offset)[:, 0],
        "actions": actions + left * policy.origin(offset),
    }


def with_shifted_images(batch: Batch, settings: Augmentation, scene_camera: str) -> Batch:
    """Only the cameras that give dense features. Slots need their camera to stand still."""
    batch = batch | {"images": dict(batch["images"])}
    for camera, clips in batch["images"].items():
        shape = (len(clips), 2)
        shift = torch.randint(-settings.shift, settings.shift + 1, shape, device=clips.device)
        batch["images"][camera] = shifted(clips, shift)
        if (points := settings.points) and camera == scene_camera:
            move = points.extent * shift / shift.new_tensor([clips.shape[3], clips.shape[2]])
            for name in ("state", "past_state"):
                batch[name] = _moved(batch[name], points.state, move)
            for name in ("actions", "previous_action"):
                batch[name] = _moved(batch[name], points.action, move)
    return batch


def _moved(values: Tensor, columns: list[int], move: Tensor) -> Tensor:
    values = values.clone()
    values[..., columns] += move if values.ndim == 2 else move[:, None]
    return values
