"""The `head` section: the built-in kinds, and those that other packages add."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from composer.recipe.section import Conflict, Count, Expansion, Kinds, Section, Width

if TYPE_CHECKING:  # These load torch, which checking a recipe must not wait for.
    from skills.condition import Widths
    from skills.heads.base import ActionHead


class Head(Section):
    kind: str
    horizon: Count = 8
    """Actions in a chunk."""
    trunk: Literal["transformer", "unet", "mlp"] = "transformer"
    """The network that the head is built on."""
    width: Width = 128
    """The trunk's width; for `unet`, that of its first level."""
    blocks: Count = 2
    """The trunk's depth."""
    expansion: Expansion = 2.0
    """A feed-forward layer's hidden size, over its width."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """On each feed-forward layer's output."""
    causal: bool = False
    """Hides later actions from earlier ones, in the transformer."""
    conditioning: Literal["lora", "film", "add", "concat", "none"] = "lora"
    """How the skill enters. In `unet` all but `none` mean FiLM."""
    rank: Count = 16
    """Of the LoRA weights that the skill generates."""

    @property
    def is_random(self) -> bool:
        """Whether the noise that it is given chooses among the ways to do a thing."""
        return True

    @property
    def can_replay(self) -> bool:
        """Whether sampling stays on the device throughout, so that a CUDA graph can hold it."""
        return True

    @model_validator(mode="after")
    def _fits_its_trunk(self) -> Self:
        if self.causal and self.trunk != "transformer":
            raise Conflict("only head.trunk=transformer has a causal mask", "causal", "trunk")
        return self


class DiffusionHead(Head):
    kind: Literal["diffusion"] = "diffusion"
    steps: Annotated[int, Field(ge=1, le=100)] = 4
    """Denoising steps in acting."""
    sampler: Literal["ddim", "ddpm"] = "ddim"
    """`ddpm` draws fresh noise at each step."""
    schedule: Literal["cosine", "edm"] = "cosine"
    """`cosine` has 100 levels; `edm` has sigma from 0.001 to 80."""

    @property
    def can_replay(self) -> bool:
        return self.sampler == "ddim"


class FlowHead(Head):
    kind: Literal["flow"] = "flow"
    steps: Count = 4
    """Euler steps in acting."""
    times: Literal["beta", "uniform"] = "beta"
    """Of training. `beta` leans to the noisy end."""


class ShortcutHead(Head):
    kind: Literal["shortcut"] = "shortcut"
    steps: Count = 1
    """Strides in acting."""
    times: Literal["beta", "uniform"] = "beta"
    """As for `flow`."""


class ActHead(Head):
    kind: Literal["act"] = "act"
    latent: Count = 16
    """The latent's width."""
    encoder_layers: Count = 1
    """Of the encoder that sees the demonstrated chunk."""
    beta: NonNegativeFloat = 10.0
    """The KL's weight, against an L1 that is a mean over the chunk."""
    spread: NonNegativeFloat = 0.0
    """The deviation of the latent that is drawn in acting."""

    @property
    def is_random(self) -> bool:
        return self.spread > 0


class RegressionHead(Head):
    kind: Literal["regression"] = "regression"

    @property
    def is_random(self) -> bool:
        return False


class PluginHead(Head):
    """The settings of another package's head. A subclass's fields are its keys in a recipe."""

    @property
    def can_replay(self) -> bool:
        return False

    @abstractmethod
    def build(self, widths: "Widths") -> "ActionHead": ...


HEADS = Kinds(
    "composer.heads", (DiffusionHead, FlowHead, ShortcutHead, ActHead, RegressionHead), PluginHead
)
