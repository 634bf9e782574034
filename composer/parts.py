"""Builds the module that each kind in a recipe stands for."""

from typing import Any

from composer.recipe import model as recipe
from composer.spec import Spec
from perception.encoders import Encoder, HubEncoder, TimmEncoder
from skills.heads.act import ActHead
from skills.heads.base import ActionHead
from skills.heads.diffusion import DiffusionHead
from skills.heads.flow import FlowHead
from skills.heads.regression import RegressionHead
from skills.selector import AtRandom, Selector, TopK
from skills.trunk import Trunk


def build_encoder(model: recipe.Model, saved: dict[str, Any] | None) -> Encoder:
    match model.encoder:
        case recipe.TimmEncoder() as encoder:
            return TimmEncoder(encoder.name, encoder.size, encoder.stages, saved)
        case recipe.HubEncoder() as encoder:
            return HubEncoder(encoder.name, encoder.size, saved)


def build_selector(model: recipe.Model, slot_width: int, task_width: int) -> Selector:
    match model.selector:
        case recipe.TopKSelector() as selector:
            return TopK(slot_width, task_width, **selector.model_dump(exclude={"kind", "decoys"}))
        case recipe.RandomSelector() as selector:
            return AtRandom(selector.k)
        case recipe.PlainSelector():
            return AtRandom(model.world.slots)


def build_head(model: recipe.Model, spec: Spec) -> ActionHead:
    head, widths = model.head, (spec.action, spec.state, model.router.width)
    trunk = Trunk(
        *widths, **head.model_dump(include={"horizon", "width", "blocks", "conditioning", "rank"})
    )
    match head:
        case recipe.DiffusionHead():
            return DiffusionHead(trunk, steps=head.steps)
        case recipe.FlowHead():
            return FlowHead(trunk, steps=head.steps)
        case recipe.ActHead():
            return ActHead(
                trunk,
                *widths,
                horizon=head.horizon,
                latent=head.latent,
                encoder_layers=head.encoder_layers,
                beta=head.beta,
            )
        case recipe.RegressionHead():
            return RegressionHead(trunk)
