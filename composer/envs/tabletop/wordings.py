"""The sentences that ask for a task."""

from functools import cache
from pathlib import Path

from ruamel.yaml import YAML

from composer.envs.tabletop.tasks import Task

TEMPLATES = YAML(typ="safe").load(Path(__file__).with_suffix(".yaml"))


@cache
def wordings(task: Task, split: str) -> list[str]:
    sentences = []
    for noun in TEMPLATES["nouns"]:
        names = dict(
            zip("ab", (name.replace("block", noun) for name in task.targets), strict=False)
        )
        sentences += [text.format(side=task.side, **names) for text in TEMPLATES[task.kind][split]]
    if split == "train":
        sentences = [frame.format(text) for text in sentences for frame in TEMPLATES["frames"]]
    return list(dict.fromkeys(sentences))
