"""Notices when `skills` or `perception`, which are common names, are another project's."""

from importlib.util import find_spec
from pathlib import Path

from composer.errors import InputError

HOME = Path(__file__).resolve().parents[1]


def require_own_packages() -> None:
    for name in ("perception", "skills"):
        found = find_spec(name)
        if not (found and found.origin):
            raise InputError(f"The package '{name}' is missing. Install policy-composer again.")
        if Path(found.origin).resolve().parent != HOME / name:
            raise InputError(
                f"{found.origin} hides policy-composer's own '{name}'. Rename or uninstall that "
                "one, or run from another folder."
            )
