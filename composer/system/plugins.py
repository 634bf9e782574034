"""Finds the heads, slot extractors, readers and environments that other packages add."""

import sys
from collections.abc import Iterator, Mapping
from importlib.metadata import entry_points
from inspect import get_annotations
from typing import Any, ClassVar, Generic, TypeVar, get_origin

from composer.system.errors import InputError

T = TypeVar("T")


class Registry(Mapping[str, type[T]], Generic[T]):
    """Classes by name: the built-in ones, then those of an entry point group.

    Another package is imported only when its class is asked for.
    """

    def __init__(self, group: str, built_in: Mapping[str, type[T]], plugin_base: Any) -> None:
        self.group, self.built_in, self.plugin_base = group, built_in, plugin_base
        self._warned: set[str] = set()

    def __iter__(self) -> Iterator[str]:
        return iter([*self.built_in, *self._plugin_names()])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, name: str) -> type[T]:
        if name in self.built_in:
            return self.built_in[name]
        entry = entry_points(group=self.group)[name]
        plugin = f"The plugin '{name}' ({entry.value}, in {self.group})"
        try:
            loaded = entry.load()
        except Exception as error:  # Importing runs the other package's code.
            raise InputError(
                f"{plugin} cannot be imported: {error}. Mend or reinstall its package."
            ) from error
        if unmet := self.unmet_requirement(name, loaded):
            raise InputError(f"{plugin} must {unmet}.")
        return loaded

    def unmet_requirement(self, name: str, loaded: Any) -> str | None:
        if not (isinstance(loaded, type) and issubclass(loaded, self.plugin_base)):
            return f"be a subclass of {self.plugin_base.__name__}"
        missing = _undefined(loaded)
        return f"define {', '.join(missing)}" if missing else None

    def usable(self) -> dict[str, type[T]]:
        """Every class that loads. Plugins come first, as they are the more specialised."""
        plugins = {}
        for name in self._plugin_names():
            try:
                plugins[name] = self[name]
            except InputError as error:
                if str(error) not in self._warned:
                    print(f"Warning: {error}", file=sys.stderr)
                self._warned.add(str(error))
        return {**plugins, **self.built_in}

    def _plugin_names(self) -> list[str]:
        return sorted(entry_points(group=self.group).names - self.built_in.keys())


def _undefined(kind: type) -> list[str]:
    """The abstract methods that a class lacks, and the public class variables without a value."""
    variables = {
        name
        for base in kind.__mro__
        for name, annotation in get_annotations(base).items()
        if get_origin(annotation) is ClassVar and name[0] != "_" and not hasattr(kind, name)
    }
    return sorted([*variables, *getattr(kind, "__abstractmethods__", ())])
