"""The `head` section: the built-in kinds, and those that other packages add."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, Union

from pydantic import Field, NonNegativeFloat, TypeAdapter, model_validator

from composer.errors import InputError
from composer.recipe.section import Conflict, Count, Expansion, Section, Width

if TYPE_CHECKING:
    from skills.condition import Widths
    from skills.heads.base import ActionHead

ENTRY_POINTS = "composer.heads"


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


BUILT_IN = {
    head.model_fields["kind"].default: head
    for head in (DiffusionHead, FlowHead, ShortcutHead, ActHead, RegressionHead)
}


class Kinds(Mapping[str, type[Head]]):
    """Imports another package only when its head is asked for."""

    def __iter__(self) -> Iterator[str]:
        return iter([*BUILT_IN, *sorted(entry_points(group=ENTRY_POINTS).names - BUILT_IN.keys())])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, kind: str) -> type[Head]:
        if kind in BUILT_IN:
            return BUILT_IN[kind]
        entry = entry_points(group=ENTRY_POINTS)[kind]
        try:
            head = entry.load()
        except (AttributeError, ImportError) as error:
            raise InputError(
                f"The head '{kind}' ({entry.value}) cannot be imported: {error}. "
                "Mend or reinstall its package."
            ) from error
        is_plugin = isinstance(head, type) and issubclass(head, PluginHead)
        if not is_plugin or head.model_fields["kind"].annotation != Literal[kind]:
            raise InputError(
                f"The head '{kind}' ({entry.value}) must be a subclass of PluginHead "
                f"with the field `kind: Literal['{kind}']`."
            )
        return head


HEADS = Kinds()


def of_its_kind(settings: Any) -> Any:
    """Checks a section against the schema that its `kind` names."""
    if isinstance(settings, Head):
        return settings
    kind = str(settings.get("kind")) if isinstance(settings, dict) else ""
    options = (*BUILT_IN.values(), *([HEADS[kind]] if kind in HEADS else []))
    union: Any = Annotated[Union[options], Field(discriminator="kind")]  # noqa: UP007
    return TypeAdapter(union).validate_python(settings)
