"""The sentences that ask for a task."""

from functools import cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from composer.envs.tabletop.tasks import Task


@cache
def _templates(version: int) -> dict[str, Any]:
    """Version 1 adds to version 0's training sentences, and replaces those of the other splits."""
    folder, yaml = Path(__file__).parent, YAML(typ="safe")
    templates = yaml.load(folder / "wordings.yaml")
    if version == 1:
        for kind, splits in yaml.load(folder / "wordings_v1.yaml").items():
            templates[kind] = splits | {"train": templates[kind]["train"] + splits["train"]}
    return templates


@cache
def wordings(task: Task, split: str, version: int = 0) -> list[str]:
    templates, sentences = _templates(version), []
    for noun in templates["nouns"]:
        names = dict(
            zip("ab", (name.replace("block", noun) for name in task.targets), strict=False)
        )
        sentences += [text.format(side=task.side, **names) for text in templates[task.kind][split]]
    if split == "train":
        sentences = [frame.format(text) for text in sentences for frame in templates["frames"]]
    return list(dict.fromkeys(sentences))
