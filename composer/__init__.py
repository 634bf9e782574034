"""Policy Composer: language-conditioned robot policies that explain each step."""

from pathlib import Path
from typing import TYPE_CHECKING

import gymnasium

from composer.data import open_dataset
from composer.envs import TABLETOP

if TYPE_CHECKING:
    from composer.runtime import Agent

__all__ = ["load", "open_dataset"]

gymnasium.register(TABLETOP, "composer.envs.tabletop.env:TabletopEnv")


def load(path: str | Path, device: str = "cpu", candidates: int = 1) -> "Agent":
    """Opens a run folder, or its `policy/` alone, ready to act.

    With several `candidates`, each decision draws that many chunks and plans among them.
    """
    # Imported here so that commands can refuse bad input before torch has loaded.
    from composer.checkpoint import load_policy
    from composer.runtime import Agent

    return Agent(*load_policy(Path(path).expanduser()), device, candidates)
