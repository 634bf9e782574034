"""Opens a saved policy, ready to act."""

from collections.abc import Sequence
from pathlib import Path

from composer.policy.config import policy_folder
from composer.policy.overrides import IN_PROCESS
from composer.policy.settings import load_evaluation
from composer.policy.weights import load_policy
from composer.runtime.agent import Agent


def load(
    path: str | Path, device: str = "cpu", candidates: int = 1, overrides: Sequence[str] = ()
) -> Agent:
    """Opens a run folder, its `policy/` alone, or a Hub id: `owner/name[@revision]`.

    With several `candidates`, each decision draws that many chunks and plans among them.
    `overrides` are written as on the command line, such as `["execution.execute=2"]`.
    """
    folder = policy_folder(path)
    model = load_evaluation(folder, overrides, IN_PROCESS).model
    return Agent(*load_policy(folder, model), device, candidates)
