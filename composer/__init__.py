"""Policy Composer: language-conditioned robot policies that explain each step."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import gymnasium

from composer.data import open_dataset
from composer.envs.catalogue import SIMULATORS
from composer.installation import require_own_packages
from composer.system.llvm import isolate_triton

if TYPE_CHECKING:
    from composer.runtime import Agent

__all__ = ["load", "open_dataset"]

isolate_triton()
for _name, _simulator in SIMULATORS.items():
    gymnasium.register(_name, _simulator.entry_point)
# Gymnasium takes a v1 to mean that v0 is obsolete, but both tabletops are current.
warnings.filterwarnings("ignore", ".*composer/Tabletop-v0 is out of date", DeprecationWarning)


def load(
    path: str | Path, device: str = "cpu", candidates: int = 1, overrides: Sequence[str] = ()
) -> "Agent":
    """Opens a run folder, or its `policy/` alone, ready to act.

    With several `candidates`, each decision draws that many chunks and plans among them.
    `overrides` are written as on the command line, such as `["execution.execute=2"]`.
    """
    require_own_packages()
    # Imported here so that commands can refuse bad input before torch has loaded.
    from composer.checkpoint import load_policy
    from composer.recipe.trained import load_evaluation
    from composer.runtime import Agent
    from composer.stored import read_stored

    folder = read_stored(Path(path).expanduser()).folder
    model = load_evaluation(folder, overrides).model
    return Agent(*load_policy(folder, model), device, candidates)
