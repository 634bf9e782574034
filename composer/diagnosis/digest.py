"""`demonstrations.json`: the little that a diagnosis needs to know of a run's demonstrations."""

import io
from functools import cached_property
from pathlib import Path
from typing import Annotated

import numpy as np
from PIL import Image
from pydantic import ConfigDict, Field, NonNegativeInt, ValidationError

from composer.data.images import decoded, resized, within
from composer.diagnosis.grasps import Gripper
from composer.diagnosis.things import Thing
from composer.policy.config import read_json, require_format
from composer.policy.envelope import Facts
from composer.policy.spec import Spec
from composer.system.atomic import write_whole
from composer.system.errors import InputError

FORMAT, DIGEST = 1, "demonstrations.json"
SIDE = 112
"""The longest side at which frames are kept."""


def small_jpeg(image: np.ndarray) -> bytes:
    jpeg = io.BytesIO()
    Image.fromarray(resized(image, within(image.shape[:2], SIDE))).save(jpeg, "jpeg", quality=85)
    return jpeg.getvalue()


class View(Facts):
    """One frame of a demonstration."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    step: NonNegativeInt
    state: list[float]
    jpeg: bytes
    """Of the first camera. It is empty if there is none."""

    @cached_property
    def image(self) -> np.ndarray:
        return decoded(self.jpeg)


class Demonstration(Facts):
    episode: int
    instruction: str
    views: Annotated[list[View], Field(min_length=1)]


class Grasp(Facts):
    """A demonstrated closing of a gripper."""

    gripper: NonNegativeInt
    state: list[float]
    caught: bool


class Digest(Facts):
    format: int = FORMAT
    demonstrations: Annotated[list[Demonstration], Field(min_length=1)]
    words: list[str]
    """Those of all training instructions."""
    meanings: dict[str, Thing]
    """The object that each word asks for."""
    grippers: list[Gripper]
    grasps: list[Grasp]

    def fits(self, spec: Spec) -> bool:
        views = [view for shown in self.demonstrations for view in shown.views]
        return (
            {len(v.state) for v in views} | {len(g.state) for g in self.grasps} == {spec.state}
            and all(
                g.command < spec.action and max(g.fingers, *g.echoes, 0) < spec.state
                for g in self.grippers
            )
            and all(bool(view.jpeg) == bool(spec.cameras) for view in views)
        )


def write_digest(digest: Digest, run: Path) -> Path:
    write_whole(path := _path(run), digest.model_dump_json())
    return path


def read_digest(run: Path, spec: Spec) -> Digest | None:
    """That of a run folder or of its `policy/`, or None if there is none."""
    if not (path := _path(run)).is_file():
        return None
    require_format(path, read_json(path).get("format"), FORMAT)
    remedy = "Delete it, and composer.diagnose will make it again."
    try:
        digest = Digest.model_validate_json(path.read_bytes())
        views = [view for shown in digest.demonstrations for view in shown.views]
        if len({view.image.shape for view in views if view.jpeg}) > 1 or not digest.fits(spec):
            raise InputError(f"{path} belongs to another policy. {remedy}")
    except (OSError, ValidationError) as error:
        raise InputError(f"{path} is damaged. {remedy}") from error
    return digest


def _path(run: Path) -> Path:
    """Never in `policy/`, which is what gets shared: the digest shows the demonstrations."""
    return (run.parent if run.name == "policy" else run) / DIGEST
