"""Checks the installation, and says how to complete it."""

from importlib.util import find_spec
from pathlib import Path

from composer.system.errors import InputError

HOME = Path(__file__).resolve().parents[2]


def require_own_packages() -> None:
    """Raises if another project has taken the common name `skills` or `perception`."""
    for name in ("perception", "skills"):
        found = find_spec(name)
        if not (found and found.origin):
            raise InputError(f"The package '{name}' is missing. Install policy-composer again.")
        if Path(found.origin).resolve().parent != HOME / name:
            raise InputError(
                f"{found.origin} hides policy-composer's own '{name}'. Rename or uninstall that "
                "one, or run from another folder."
            )


def pip_install(extra: str) -> str:
    """Says how to get an extra. With the package installed, pip adds only what is missing."""
    return f'Run: pip install "policy-composer[{extra}]"'
