"""Pretrained backbones that turn images into a grid of features."""

from abc import ABC, abstractmethod
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from perception.pixels import Features, Images


class Encoder(nn.Module, ABC):
    channels: int
    config: dict[str, Any]
    """Plain data from which the same backbone can be built without a download."""
    mean: Tensor
    std: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(self, images: Images) -> Features:
        pixels = F.interpolate(images.permute(0, 3, 1, 2).float(), self.size, mode="bilinear")
        return self.features((pixels / 255 - self.mean) / self.std)

    @abstractmethod
    def features(self, pixels: Tensor) -> Features: ...

    def _expect(self, mean: list[float], std: list[float]) -> None:
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(3, 1, 1))


class TimmEncoder(Encoder):
    """The output of a backbone's first `stages` stages; early ones keep small objects apart."""

    def __init__(self, name: str, size: int, stages: int, saved: dict | None = None) -> None:
        import timm

        super().__init__(size)
        sizing: dict[str, Any] = {"img_size": size} if "vit" in name else {}
        backbone: Any = timm.create_model(
            name, pretrained=saved is None, features_only=True, out_indices=(stages - 1,), **sizing
        )
        self.channels, self.config = backbone.feature_info.channels()[-1], {}
        self._expect(backbone.pretrained_cfg["mean"], backbone.pretrained_cfg["std"])
        # Live batch statistics would make a frame's features depend on its batch mates.
        self.backbone = timm.layers.freeze_batch_norm_2d(backbone)

    def features(self, pixels: Tensor) -> Features:
        return self.backbone(pixels)[-1]


class HubEncoder(Encoder):
    """The patch tokens of a vision transformer from `transformers`, such as DINOv2."""

    def __init__(self, name: str, size: int, saved: dict | None = None) -> None:
        from transformers import AutoImageProcessor

        from perception.hub import hub_model

        super().__init__(size)
        self.backbone = hub_model(name, saved)
        self.channels, self.config = (
            self.backbone.config.hidden_size,
            self.backbone.config.to_dict(),
        )
        if saved is None:
            processor = AutoImageProcessor.from_pretrained(name)
            self._expect(processor.image_mean, processor.image_std)
        else:
            self._expect([0.0] * 3, [1.0] * 3)  # The saved weights replace these.

    def features(self, pixels: Tensor) -> Features:
        side = self.size // self.backbone.config.patch_size
        tokens = self.backbone(pixel_values=pixels).last_hidden_state[:, -(side**2) :]
        return tokens.mT.unflatten(-1, (side, side))
