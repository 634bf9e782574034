"""A policy's tries that were recorded on a robot, with their successes and corrections."""

from collections.abc import Sequence

import numpy as np

from composer.data.dataset import Dataset, Episode, Fields
from composer.data.readers import read_dataset
from composer.recipe.stages import Stage
from composer.system.errors import InputError

SUCCESS = ("next.success", "success", "is_success")
REWARD = ("next.reward", "reward", "rewards")
CORRECTED = ("intervention", "complementary_info.is_intervention", "is_intervention")
"""The fields that LeRobot's recorders, and robomimic, store these under."""

Marks = dict[int, np.ndarray]
"""By each episode's number, a value for each of its frames."""


class RecordedTries:
    """It needs no torch, so that data without the marks is refused at once."""

    def __init__(self, dataset: Dataset, stage: Stage) -> None:
        self.dataset = dataset
        rewards, successes = _marks(dataset, REWARD), _marks(dataset, SUCCESS)
        if not successes and all(np.isin(each, (0, 1)).all() for each in rewards.values()):
            successes = rewards
        self.corrected = _marks(dataset, CORRECTED)
        self.successes = {number: bool(marks.any()) for number, marks in successes.items()}
        if stage.reward == "success":
            # Some recorders mark every frame of a success, so only its end is rewarded.
            rewards = {n: np.append(0 * marks[1:], marks.any()) for n, marks in successes.items()}
        self.rewards = rewards
        if not (rewards or self.corrected):
            wanted = SUCCESS if stage.reward == "success" else REWARD
            raise InputError(
                f"'{dataset.root}' does not say how its episodes went. Record one of the fields "
                f"{', '.join(wanted)}, or mark corrections in '{CORRECTED[0]}'. To learn from new "
                "demonstrations, use init=RUN with the recipe that trained the policy."
            )

    def __len__(self) -> int:
        return len(self.dataset)

    def marked(self, episode: Episode) -> tuple[np.ndarray, np.ndarray, bool]:
        """Each frame's reward and whether a person was in control, and whether it succeeded."""
        number, none = episode.span.number, np.zeros(len(episode))
        rewards, corrected = self.rewards.get(number, none), self.corrected.get(number, none)
        return rewards, corrected > 0, self.successes.get(number, False)


def _marks(dataset: Dataset, fields: Sequence[str]) -> Marks:
    """Those in the first of the fields that the data has. It is read as if it were the action."""
    used = {span.number for span in dataset.spans}
    for field in fields:
        try:
            marked = read_dataset(dataset.root, Fields(dataset.state_fields, [field]))
        except InputError:
            continue
        episodes = (e for e in marked.with_cameras(()) if e.span.number in used)
        return {e.span.number: np.array([frame["action"][0] for frame in e]) for e in episodes}
    return {}
