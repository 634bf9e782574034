"""Varies the cameras that reach the router whole. Slots need their camera to stand still."""

import torch
from torch import Tensor

from composer.recipe.stages import Augmentation
from composer.training.batches import Batch
from perception.augmentation import shifted


def augmented(batch: Batch, settings: Augmentation, scene_camera: str) -> Batch:
    if not settings.shift:
        return batch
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
