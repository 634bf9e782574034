"""Backbones that turn images into a grid of features."""

from abc import ABC, abstractmethod
from itertools import pairwise
from typing import Any, Literal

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

    def __init__(self, size: int | None) -> None:
        """Images are resized to a square of this side, if there is one."""
        super().__init__()
        self.size = size

    def forward(self, images: Images) -> Features:
        pixels = images.permute(0, 3, 1, 2).float()
        if self.size:
            pixels = F.interpolate(pixels, self.size, mode="bilinear")
        return self.features((pixels / 255 - self.mean) / self.std)

    @abstractmethod
    def features(self, pixels: Tensor) -> Features: ...

    def _expect(self, mean: list[float], std: list[float]) -> None:
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(3, 1, 1))


class TimmEncoder(Encoder):
    """The output of a backbone's first `stages` stages; early ones keep small objects apart."""

    def __init__(
        self,
        name: str,
        size: int | None,
        stages: int,
        norm: Literal["frozen", "group"],
        saved: dict | None = None,
    ) -> None:
        """With group normalisation it starts untrained, since the published weights assume none."""
        import timm

        super().__init__(size)
        options: dict[str, Any] = {"img_size": size} if "vit" in name else {}
        if norm == "group":
            options["norm_layer"] = lambda channels, **_: nn.GroupNorm(channels // 16, channels)
        pretrained = saved is None and norm == "frozen"
        backbone: Any = timm.create_model(
            name, pretrained=pretrained, features_only=True, out_indices=(stages - 1,), **options
        )
        self.channels, self.config = backbone.feature_info.channels()[-1], {}
        self._expect(backbone.pretrained_cfg["mean"], backbone.pretrained_cfg["std"])
        # Live batch statistics would make a frame's features depend on its batch mates.
        self.backbone = timm.layers.freeze_batch_norm_2d(backbone)

    def features(self, pixels: Tensor) -> Features:
        return self.backbone(pixels)[-1]


class ConvEncoder(Encoder):
    """A few convolutions to train from nothing, for plain scenes. The first two halve the size."""

    def __init__(self, size: int | None, widths: list[int]) -> None:
        super().__init__(size)
        self.channels, self.config = widths[-1], {}
        self._expect([0.5] * 3, [0.25] * 3)
        self.layers = nn.Sequential()
        for depth, (inputs, outputs) in enumerate(pairwise([3, *widths])):
            shape: dict[str, Any] = (
                {"kernel_size": 4, "stride": 2, "padding": 1}
                if depth < 2
                else {"kernel_size": 3, "dilation": 2, "padding": 2}
            )
            convolution = nn.Conv2d(inputs, outputs, **shape)
            nn.init.kaiming_normal_(convolution.weight)
            self.layers.extend([convolution, nn.ReLU(inplace=True)])

    def features(self, pixels: Tensor) -> Features:
        return self.layers(pixels)


class HubEncoder(Encoder):
    """The patch tokens of a vision transformer from `transformers`, such as DINOv2."""

    def __init__(self, name: str, size: int, saved: dict | None = None) -> None:
        from transformers import AutoImageProcessor

        from perception.hub import has_cached, hub_model

        super().__init__(size)
        self.backbone = hub_model(name, saved)
        self.channels, self.config = (
            self.backbone.config.hidden_size,
            self.backbone.config.to_dict(),
        )
        if saved is None:
            offline = has_cached(name, "preprocessor_config.json")
            processor = AutoImageProcessor.from_pretrained(name, local_files_only=offline)
            self._expect(processor.image_mean, processor.image_std)
        else:
            self._expect([0.0] * 3, [1.0] * 3)  # The saved weights replace these.

    def features(self, pixels: Tensor) -> Features:
        side = pixels.shape[-1] // self.backbone.config.patch_size
        tokens = self.backbone(pixel_values=pixels).last_hidden_state[:, -(side**2) :]
        return tokens.mT.unflatten(-1, (side, side))
