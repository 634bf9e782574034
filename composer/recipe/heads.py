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
    """The number of actions in a chunk, which is what the head predicts at one decision.
    `auto` makes it 1.2 seconds of the data, from 16 to 64 actions."""
    trunk: Literal["transformer", "unet", "mlp"] = "transformer"
    """The network inside the head. `transformer` has a token for each action, `unet` is Diffusion
    Policy's U-Net along time, and `mlp` treats the whole chunk as one vector."""
    width: Width = 128
    """The trunk's width. For `unet`, it is the number of channels in the first level."""
    blocks: Count = 2
    """The number of the trunk's blocks. For `unet`, it is the number of levels."""
    expansion: Expansion = 2.0
    """The hidden size of each feed-forward layer is this multiple of its width."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The dropout rate on the output of each feed-forward layer, or of each residual block in
    `unet`."""
    causal: bool = False
    """If true, an action cannot attend to later actions of its chunk. Only the `transformer` trunk
    has this mask."""
    conditioning: Literal["lora", "film", "add", "concat", "none"] = "lora"
    """How the skill's embedding enters the feed-forward layers. With `lora` it generates low-rank
    weights, with `film` it scales and shifts the input, `add` and `concat` join it to the input,
    and `none` leaves it out. In `unet`, all but `none` mean FiLM."""
    rank: Count = 16
    """The rank of the LoRA weights that the skill generates."""

    predicts: Literal["velocity", "actions"] = "velocity"
    """What a `flow` head's trunk outputs. A velocity contains the noise, which an `mlp` cannot pass
    on if the chunk has more numbers than its width. It must then predict the clean `actions`."""

    @property
    def is_random(self) -> bool:
        """Whether different noise gives different chunks."""
        return True

    @property
    def can_replay(self) -> bool:
        """Whether sampling never leaves the device, so that a CUDA graph can capture it."""
        return True

    @model_validator(mode="after")
    def _fits_its_trunk(self) -> Self:
        if self.causal and self.trunk != "transformer":
            raise Conflict("only head.trunk=transformer has a causal mask", "causal", "trunk")
        return self


class DiffusionHead(Head):
    kind: Literal["diffusion"] = "diffusion"
    steps: Annotated[int, Field(ge=1, le=100)] = 4
    """The number of denoising steps for each chunk when the policy acts."""
    sampler: Literal["ddim", "ddpm"] = "ddim"
    """`ddim` is deterministic once the starting noise is drawn. `ddpm` adds fresh noise at each
    step."""
    schedule: Literal["cosine", "edm"] = "cosine"
    """The noise schedule. `cosine` has 100 discrete levels. `edm` is that of Karras et al., with
    sigma from 0.001 to 80."""
    error: Literal["squared", "absolute"] = "squared"
    """What training minimises. `absolute` gives less weight to rare large errors, such as a motion
    that the demonstrator began at an unforeseeable moment."""

    @property
    def can_replay(self) -> bool:
        return self.sampler == "ddim"


class FlowHead(Head):
    kind: Literal["flow"] = "flow"
    steps: Count = 4
    """The number of Euler steps for each chunk when the policy acts."""
    times: Literal["beta", "uniform"] = "beta"
    """The distribution that training draws the flow's time from. `beta` favours the noisy end, and
    `uniform` favours none."""
    error: Literal["squared", "absolute"] = "squared"
    """What training minimises, as for `diffusion`."""


class ShortcutHead(Head):
    kind: Literal["shortcut"] = "shortcut"
    steps: Count = 1
    """The number of steps for each chunk when the policy acts. The head is trained for 1, 2 and 4,
    and acts as a plain flow with any other number."""
    times: Literal["beta", "uniform"] = "beta"
    """The distribution that training draws the flow's time from. `beta` favours the noisy end, and
    `uniform` favours none."""


class ActHead(Head):
    kind: Literal["act"] = "act"
    latent: Count = 16
    """The width of the VAE's latent vector."""
    encoder_layers: Count = 1
    """The number of layers in the VAE's encoder, which sees the demonstrated chunk in training."""
    beta: NonNegativeFloat = 10.0
    """The weight of the KL term, relative to the mean L1 error of the chunk."""
    spread: NonNegativeFloat = 0.0
    """The standard deviation of the latent that is drawn when the policy acts. With 0 the head is
    deterministic, as in the paper."""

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
