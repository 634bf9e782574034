"""The `head` section: the built-in kinds, and those that other packages add."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, Union

from pydantic import Field, NonNegativeFloat, PositiveInt, TypeAdapter, model_validator

from composer.errors import InputError
from composer.recipe.section import Conflict, Section, Width

if TYPE_CHECKING:
    from skills.condition import Widths
    from skills.heads.base import ActionHead

ENTRY_POINTS = "composer.heads"


class Head(Section):
    kind: str
    horizon: PositiveInt = 8
    trunk: Literal["transformer", "unet", "mlp"] = "transformer"
    width: Width = 128
    blocks: PositiveInt = 2
    expansion: Annotated[float, Field(ge=1)] = 2.0
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    causal: bool = False
    conditioning: Literal["lora", "film", "add", "concat", "none"] = "lora"
    rank: PositiveInt = 16

    @property
    def is_random(self) -> bool:
        """Whether the noise that it is given chooses among the ways to do a thing."""
        return True

    @model_validator(mode="after")
    def _fits_its_trunk(self) -> Self:
        if self.causal and self.trunk != "transformer":
            raise Conflict("only head.trunk=transformer has a causal mask", "causal", "trunk")
        return self


class DiffusionHead(Head):
    kind: Literal["diffusion"] = "diffusion"
    steps: Annotated[int, Field(ge=1, le=100)] = 4
    sampler: Literal["ddim", "ddpm"] = "ddim"
    schedule: Literal["cosine", "edm"] = "cosine"


class FlowHead(Head):
    kind: Literal["flow"] = "flow"
    steps: PositiveInt = 4
    times: Literal["beta", "uniform"] = "beta"


class ShortcutHead(Head):
    kind: Literal["shortcut"] = "shortcut"
    steps: PositiveInt = 1
    times: Literal["beta", "uniform"] = "beta"


class ActHead(Head):
    kind: Literal["act"] = "act"
    latent: PositiveInt = 16
    encoder_layers: PositiveInt = 1
    beta: NonNegativeFloat = 10.0
    spread: NonNegativeFloat = 0.0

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
