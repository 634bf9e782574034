"""Backbones that turn images into a grid of features."""

from abc import ABC, abstractmethod
from functools import cache
from itertools import pairwise
from typing import Any, Literal, NamedTuple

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

    def _set_normalization(self, mean: list[float], std: list[float]) -> None:
        """Sets the pixel statistics that the backbone expects its input to be normalised by."""
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(3, 1, 1))


class NoEncoder(Encoder):
    """Takes the encoder's position in a policy that never calls one. It has no weights."""

    def __init__(self) -> None:
        super().__init__(None)
        self.channels, self.config = 0, {}

    def forward(self, images: Images) -> Features:
        return self.features(images)

    def features(self, pixels: Tensor) -> Features:
        raise RuntimeError("The encoder was called, though no camera was declared to use it.")

    def _load_from_state_dict(self, *_: Any, **__: Any) -> None:
        """Ignores the unused backbone that older policies and checkpoints hold."""


class TimmEncoder(Encoder):
    """The output of a backbone's first `stages` stages. Early ones keep small objects apart."""

    def __init__(
        self,
        name: str,
        size: int | None,
        stages: int | None,
        norm: Literal["frozen", "group"],
        saved: dict | None = None,
    ) -> None:
        """With group normalisation it starts untrained, since the published weights assume none."""
        import timm
        from huggingface_hub import try_to_load_from_cache

        from perception.hub import replace_damaged_files

        super().__init__(size)
        outline = _outline(name)
        count = len(outline.reductions)
        if (stages := stages or count) > count:
            raise ValueError(f"'{name}' has {count} stages, so {stages} cannot be kept")
        options: dict[str, Any] = {}
        if outline.card.get("fixed_input_size"):
            self.size = options["img_size"] = size or outline.card["input_size"][-1]
        if norm == "group":
            options["norm_layer"] = lambda channels, **_: nn.GroupNorm(channels // 16, channels)
        pretrained = saved is None and norm == "frozen"
        if pretrained and (repository := outline.card.get("hf_hub_id")):
            replace_damaged_files(repository)
            # Left to itself, timm asks the Hub even for weights that are in the cache.
            if isinstance(file := try_to_load_from_cache(repository, "model.safetensors"), str):
                options["pretrained_cfg_overlay"] = {"file": file}
        backbone: Any = timm.create_model(
            name, pretrained=pretrained, features_only=True, out_indices=(stages - 1,), **options
        )
        self.channels, self.config = backbone.feature_info.channels()[-1], {}
        self.channels_last = getattr(backbone, "output_fmt", None) == "NHWC"
        self._set_normalization(backbone.pretrained_cfg["mean"], backbone.pretrained_cfg["std"])
        # Live batch statistics would make a frame's features depend on its batch mates.
        self.backbone = timm.layers.freeze_batch_norm_2d(backbone)

    def features(self, pixels: Tensor) -> Features:
        features = self.backbone(pixels)[-1]
        return features.permute(0, 3, 1, 2) if self.channels_last else features


def is_plain_transformer(name: str) -> bool:
    """Whether a timm model keeps one resolution throughout, so that its "stages" are its blocks."""
    return len(set(_outline(name).reductions)) == 1


class Outline(NamedTuple):
    """What a timm model is like, before any of it is built."""

    reductions: list[int]
    """For each stage, how many times smaller than the image its output is."""
    card: dict[str, Any]
    """timm's `pretrained_cfg`."""


@cache
def _outline(name: str) -> Outline:
    import timm

    with torch.random.fork_rng([]), torch.device("meta"):
        model: Any = timm.create_model(name, features_only=True, out_indices=(0,))
    stages = model.feature_info.info
    return Outline([stage["reduction"] for stage in stages], model.pretrained_cfg)


class ConvEncoder(Encoder):
    """A few untrained convolutions, for simple scenes. The first two each halve the resolution."""

    def __init__(self, size: int | None, widths: list[int]) -> None:
        super().__init__(size)
        self.channels, self.config = widths[-1], {}
        self._set_normalization([0.5] * 3, [0.25] * 3)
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

        from perception.hub import hub_model, pretrained

        super().__init__(size)
        self.backbone = hub_model(name, saved)
        self.channels, self.config = (
            self.backbone.config.hidden_size,
            self.backbone.config.to_dict(),
        )
        if saved is None:
            processor = pretrained(AutoImageProcessor, name)
            self._set_normalization(processor.image_mean, processor.image_std)
        else:
            self._set_normalization([0.0] * 3, [1.0] * 3)  # The saved weights replace these.

    def features(self, pixels: Tensor) -> Features:
        side = pixels.shape[-1] // self.backbone.config.patch_size
        tokens = self.backbone(pixel_values=pixels).last_hidden_state[:, -(side**2) :]
        return tokens.mT.unflatten(-1, (side, side))
