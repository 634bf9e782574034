"""Builds the module that each kind in a recipe stands for."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from composer.recipe import extractors, heads
from composer.recipe import model as recipe
from composer.system.errors import InputError
from composer.system.limits import require_within
from composer.system.memory import memory_bytes
from perception.encoders import ConvEncoder, Encoder, HubEncoder, TimmEncoder
from perception.extractors.base import Extractor, Inputs
from perception.extractors.colour.extractor import ColourExtractor
from perception.extractors.distilled.extractor import DistilledExtractor
from perception.extractors.slot_attention import SlotAttentionExtractor
from perception.readouts import Cells, Keypoints
from perception.world_model import WorldModel
from skills.condition import Widths
from skills.heads.act import ActHead
from skills.heads.base import ActionHead
from skills.heads.diffusion import DiffusionHead
from skills.heads.edm import EdmHead
from skills.heads.flow import FlowHead
from skills.heads.regression import RegressionHead
from skills.heads.shortcut import ShortcutHead
from skills.lora_ffn import feed_forward
from skills.selector import AtRandom, Selector, TopK
from skills.trunks.base import Trunk
from skills.trunks.mlp import Mlp
from skills.trunks.transformer import Transformer
from skills.trunks.unet import UNet

EXTRACTORS: dict[str, Callable[..., Extractor]] = {
    "colour": ColourExtractor,
    "distilled": DistilledExtractor,
    "slot_attention": SlotAttentionExtractor,
}
WEIGHT_BYTES = 8
"""The least memory for each weight: 4 bytes, and as many for its copy in saving or loading."""


@contextmanager
def at_most(weights: int) -> Iterator[None]:
    """Refuses a module that is being built once it has more weights, or more than memory holds.

    The layer that crosses the limit is not filled, but those before it are: see `require_room`.
    """
    built, memory = 0, memory_bytes()

    def count(_: nn.Module, name: str, weight: torch.Tensor | None) -> None:
        nonlocal built
        built += 0 if weight is None else weight.numel()
        require_within(built, weights, "The model", "weights or more")
        if WEIGHT_BYTES * built > memory:
            raise InputError(
                f"The model has {built:,} weights or more, and this machine's {memory / 1e9:.1f} "
                "GB of memory cannot hold them. Lower the width or the depth of the head or the "
                "router, or use a larger machine."
            )

    with register_module_parameter_registration_hook(count):
        yield


def require_room(build: Callable[[], nn.Module], weights: int) -> None:
    """Builds a module without storage, so that `at_most` refuses it before memory is filled."""
    with torch.random.fork_rng([]), torch.device("meta"), at_most(weights):
        build()


def _with_storage() -> torch.device:
    """For code of others, which may read its tensors' values even under `require_room`."""
    return torch.device("cpu")


def build_encoder(model: recipe.Model, saved: dict[str, Any] | None) -> Encoder:
    """`saved` is a stored encoder's `config`. With it, nothing is downloaded."""
    match model.encoder:
        case recipe.TimmEncoder() as encoder:
            with _with_storage():
                return TimmEncoder(encoder.name, encoder.size, encoder.stages, encoder.norm, saved)
        case recipe.HubEncoder() as encoder:
            with _with_storage():
                return HubEncoder(encoder.name, encoder.size, saved)
        case recipe.ConvEncoder() as encoder:
            return ConvEncoder(encoder.size, encoder.widths)


def build_extractor(world: extractors.World, inputs: Inputs) -> Extractor:
    if isinstance(world, extractors.PluginExtractor):
        with _with_storage():
            return world.build(inputs)
    not_its_own = {"kind", "cameras", "names", "forecast_steps", "neighbours", "position_code"}
    return EXTRACTORS[world.kind](inputs, **world.model_dump(exclude=not_its_own))


def build_world_model(
    world: extractors.World, inputs: Inputs, cameras: Sequence[str], action_width: int
) -> WorldModel:
    return WorldModel(
        build_extractor(world, inputs),
        dict(zip(cameras, inputs.sizes, strict=True)),
        inputs.state,
        action_width,
        neighbours=world.neighbours,
        position_code=world.position_code,
    )


def build_readout(
    model: recipe.Model, encoder: Encoder, size: tuple[int, int]
) -> Keypoints | Cells:
    if model.encoder.readout == "grid":
        with torch.no_grad(), encoder.mean.device:
            return Cells(*encoder(torch.zeros(1, *size, 3, dtype=torch.uint8)).shape[1:])
    return Keypoints(
        encoder.channels, model.encoder.readout == "keypoints", model.encoder.sharpness
    )


def build_selector(model: recipe.Model, slot_width: int, task_width: int) -> Selector:
    """`selector.kind=all` is a random selection of as many slots as there are."""
    match model.selector:
        case recipe.TopKSelector() as selector:
            return TopK(
                slot_width,
                task_width,
                **selector.model_dump(
                    exclude={"kind", "decoys", "order", "flat", "evidence", "arms"}
                ),
            )
        case recipe.RandomSelector() as selector:
            return AtRandom(selector.k)
        case recipe.PlainSelector():
            return AtRandom(model.world.slots)


def build_trunk(head: heads.Head, widths: Widths) -> Trunk:
    """A network that is called as `trunk(actions, level, condition)`, and returns a chunk."""
    sizes = head.model_dump(include={"width", "blocks", "dropout"})
    layer = partial(feed_forward, head.width, head.expansion, head.conditioning, head.rank)
    match head.trunk:
        case "transformer":
            return Transformer(widths, layer, horizon=head.horizon, causal=head.causal, **sizes)
        case "mlp":
            return Mlp(widths, layer, horizon=head.horizon, **sizes)
        case "unet":
            return UNet(widths, uses_skill=head.conditioning != "none", **sizes)


def build_head(head: heads.Head, widths: Widths) -> ActionHead:
    match head:
        case heads.DiffusionHead():
            kind = EdmHead if head.schedule == "edm" else DiffusionHead
            return kind(
                build_trunk(head, widths), **head.model_dump(include={"steps", "sampler", "error"})
            )
        case heads.FlowHead():
            return FlowHead(
                build_trunk(head, widths),
                **head.model_dump(include={"steps", "times", "predicts", "error"}),
            )
        case heads.ShortcutHead():
            trunk = build_trunk(head, widths._replace(state=widths.state + 1))
            return ShortcutHead(trunk, steps=head.steps, times=head.times)
        case heads.ActHead():
            trunk = build_trunk(head, widths._replace(tokens=widths.tokens + 1))
            own = {"horizon", "latent", "encoder_layers", "expansion", "beta", "spread"}
            return ActHead(trunk, widths, **head.model_dump(include=own))
        case heads.RegressionHead():
            return RegressionHead(build_trunk(head, widths))
    assert isinstance(head, heads.PluginHead)
    with _with_storage():
        return head.build(widths)
