"""What is said for each task: CALVIN's evaluation sentences where the user has them, or ours."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from ruamel.yaml import YAML, YAMLError

from composer.data.plain_pickle import load_plain
from composer.envs import WORDINGS_OF
from composer.envs.calvin.rules import TASKS, Task
from composer.recipe.document import read_yaml
from composer.system.errors import InputError

IN_DATASET = "validation/lang_annotations/embeddings.npy"


class Sentences(NamedTuple):
    by_task: dict[str, str]
    source: str


def own_wordings(task: Task, split: str) -> list[str]:
    lists = _wordings()
    keys = (f"{task.kind} {task.way}", f"{task.kind} {task.thing}", task.kind)
    patterns = next(lists[key] for key in keys if key in lists)
    return [
        pattern.format(thing=task.thing, way=task.way) for pattern in patterns[WORDINGS_OF[split]]
    ]


def sentences_for(split: str, file: str | None = None, data_root: str | None = None) -> Sentences:
    """The sentences of a named file, or in the test split the dataset's own, or else ours."""
    if file is not None:
        return _read(Path(file))
    if split == "exam" and data_root is not None:
        root = Path(data_root)
        for folder in (root, root.parent) if root.name in ("training", "validation") else [root]:
            if (folder / IN_DATASET).is_file():
                return _read(folder / IN_DATASET)
    by_task = {task.name: own_wordings(task, split)[0] for task in TASKS}
    return Sentences(by_task, f"Policy Composer's own {split} wordings, not CALVIN's")


def _read(path: Path) -> Sentences:
    """CALVIN's `embeddings.npy`, or YAML that gives each task a sentence or a list of them."""
    try:
        content = load_plain(path) if path.suffix == ".npy" else read_yaml(path)
    except (OSError, YAMLError) as error:
        raise InputError(f"{path} cannot be read as sentences: {error}") from error
    by_task = {}
    for task in TASKS:
        match content.get(task.name) if isinstance(content, dict) else None:
            case {"ann": [str(sentence), *_]} | [str(sentence), *_] | str(sentence):
                by_task[task.name] = sentence
            case _:
                raise InputError(f"{path} has no sentence for {task.name}. It needs all 34 tasks.")
    return Sentences(by_task, str(path))


@cache
def _wordings() -> dict[str, list[str]]:
    return YAML(typ="safe").load(Path(__file__).with_name("wordings.yaml"))
