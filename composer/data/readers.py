"""Recognises a dataset's format, and opens it with that format's reader."""

import math
from collections.abc import Sequence
from contextlib import suppress
from numbers import Real
from pathlib import Path

from composer.data.calvin import CalvinDataset
from composer.data.dataset import USUAL_FIELDS, Dataset, Fields, Reader, Unreadable, numbered
from composer.data.hdf5 import Hdf5Dataset
from composer.data.hub import resolve_hub_id
from composer.data.lerobot import LeRobotDataset
from composer.data.other_formats import lfs_problem, other_format
from composer.data.replay_buffer import ReplayBuffer
from composer.system import limits
from composer.system.errors import InputError, suggest
from composer.system.hub_ids import is_hub_id
from composer.system.plugins import Registry

READERS = Registry[Reader](
    "composer.readers",
    {"lerobot": LeRobotDataset, "calvin": CalvinDataset, "zarr": ReplayBuffer, "hdf5": Hdf5Dataset},
    Reader,
)


class UnknownCamera(InputError):
    """A camera was named that the dataset does not have."""


def read_dataset(path: str | Path, fields: Fields = USUAL_FIELDS) -> Dataset:
    """The data as it is stored. `composer.open_dataset` also finds the environment it came from."""
    from_hub = isinstance(path, str) and is_hub_id(path)
    root = resolve_hub_id(str(path)) if from_hub else Path(path).expanduser()
    if not root.exists():
        raise InputError(f"There is no folder '{root}'. Name the folder that holds the dataset.")
    readers = READERS.usable().values()
    if (reader := next((r for r in readers if r.recognises(root)), None)) is None:
        kinds = ", or ".join(reader.looks_like for reader in readers)
        unknown = f"'{root}' is not a known kind of dataset. Name {kinds}."
        raise InputError(lfs_problem(root) or other_format(root) or unknown)
    try:
        dataset = reader(root, fields)
    except RecursionError:
        raise InputError(f"'{root}' has content that nests too deep to be real.") from None
    except InputError as error:
        if problem := lfs_problem(root):
            raise InputError(f"{problem}\n{error}") from error
        raise
    if (fields.state and not dataset.state_fields) or (fields.action and not dataset.action_fields):
        raise InputError(f"'{root}' has no fields to choose a state or an action from. Name none.")
    _require_sane_size(dataset)
    _require_sane_rate(dataset)
    dataset.spans = numbered(dataset.spans)
    _drop_unfitting_names(dataset)
    return dataset


def require_cameras(dataset: Dataset, names: Sequence[str]) -> None:
    known = list(dataset.cameras or dataset.example()["images"])
    for name in names:
        if name not in known:
            # Names are often given with their feature's prefix, as in observation.images.top.
            hint = suggest(name.rpartition(".")[2], known) if known else "It has none at all."
            notes = (note for note in dataset.notes if f"{name} is " in note)
            missing = f"'{dataset.root}' has no camera '{name}'."
            raise UnknownCamera(" ".join([missing, *notes, hint]))


def _require_sane_size(dataset: Dataset) -> None:
    place = f"'{dataset.root}'"
    if not (lengths := [span.ids.stop - span.ids.start for span in dataset.spans]):
        raise InputError(f"{place} holds no episodes.")
    limits.require_within(max(lengths), limits.EPISODE_FRAMES, f"An episode of {place}", "frames")
    limits.require_within(sum(lengths), limits.FRAMES, place, "frames")


def _require_sane_rate(dataset: Dataset) -> None:
    fps = dataset.fps
    if fps is not None and not (isinstance(fps, Real) and 0 < float(fps) < math.inf):
        raise InputError(f"'{dataset.root}' has the frame rate {fps!r}. Store a positive number.")


def _drop_unfitting_names(dataset: Dataset) -> None:
    """Metadata often names a whole vector, or an axis, in place of each column."""
    with suppress(Unreadable):  # The fault is named when the frames are checked.
        frame = dataset.with_cameras(()).example()
        if len(dataset.state_names) != frame["state"].size:
            dataset.state_names = ()
        if len(dataset.action_names) != frame["action"].size:
            dataset.action_names = ()
