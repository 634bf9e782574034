"""What all sections of a recipe have in common. Their fields' docstrings are the reference page."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Union

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from composer.system import limits
from composer.system.plugins import Registry

Share = Annotated[float, Field(ge=0, le=1)]
Width = Annotated[int, Field(gt=0, le=limits.WIDTH, multiple_of=32)]
Count = Annotated[int, Field(ge=1, le=limits.COUNT)]
CountOrZero = Annotated[int, Field(ge=0, le=limits.COUNT)]
Side = Annotated[int, Field(ge=16, le=limits.SIDE)]
Steps = Annotated[int, Field(ge=0, le=limits.STEPS)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Expansion = Annotated[float, Field(ge=1, le=64)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Conflict(ValueError):
    """A value that is wrong only because of another. `keys` are dotted, from the section."""

    def __init__(self, message: str, *keys: str) -> None:
        super().__init__(message)
        self.keys = keys


class Kinds(Registry[Section]):
    """The schemas that a section's `kind` can name. The first is the default."""

    def __init__(self, group: str, built_in: Iterable[type[Section]], plugin_base: type) -> None:
        by_kind = {schema.model_fields["kind"].default: schema for schema in built_in}
        super().__init__(group, by_kind, plugin_base)

    def unmet_requirement(self, name: str, loaded: Any) -> str | None:
        unmet = super().unmet_requirement(name, loaded)
        if unmet or loaded.model_fields["kind"].annotation == Literal[name]:
            return unmet
        return f"have the field `kind: Literal['{name}']`"

    def validate(self, settings: Any) -> Any:
        """Checks a section against the schema that its `kind` names."""
        if isinstance(settings, Section):
            return settings
        kind = str(settings.get("kind")) if isinstance(settings, dict) else ""
        options = (*self.built_in.values(), *([self[kind]] if kind in self else []))
        union: Any = Annotated[Union[options], Field(discriminator="kind")]  # noqa: UP007
        return TypeAdapter(union).validate_python(settings)
