"""Recognises a dataset's format, and opens it with that format's reader."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from composer.data.calvin import CalvinDataset
from composer.data.dataset import Dataset, Reader
from composer.data.hdf5 import Hdf5Dataset
from composer.data.hub import downloaded
from composer.data.lerobot import LeRobotDataset
from composer.data.replay_buffer import ReplayBuffer
from composer.system import limits
from composer.system.errors import InputError
from composer.system.folders import is_hub_id
from composer.system.plugins import Registry

READERS = Registry[Reader](
    "composer.readers",
    {"lerobot": LeRobotDataset, "calvin": CalvinDataset, "zarr": ReplayBuffer, "hdf5": Hdf5Dataset},
    Reader,
)


def read_dataset(path: str | Path, state: Sequence[str] = ()) -> Dataset:
    """The data as it is stored. `composer.open_dataset` also finds the environment it came from."""
    root = (
        downloaded(path) if isinstance(path, str) and is_hub_id(path) else Path(path).expanduser()
    )
    if not root.exists():
        raise InputError(f"There is no folder '{root}'. Name the folder that holds the dataset.")
    readers = READERS.usable().values()
    for reader in readers:
        if reader.recognises(root):
            if state and not reader.has_fields:
                raise InputError(f"'{root}' has no fields to choose a state from. Name none.")
            try:
                dataset = reader(root, state)
            except RecursionError:
                raise InputError(f"'{root}' has JSON that nests too deep to be real.") from None
            if not len(dataset):
                raise InputError(f"'{root}' holds no episodes.")
            lengths = [span.ids.stop - span.ids.start for span in dataset.spans]
            limits.require_within(
                max(lengths), limits.EPISODE_FRAMES, f"An episode of '{root}'", "frames"
            )
            limits.require_within(sum(lengths), limits.FRAMES, f"'{root}'", "frames")
            dataset.spans = [replace(span, number=n) for n, span in enumerate(dataset.spans)]
            return dataset
    kinds = ", or ".join(reader.looks_like for reader in readers)
    raise InputError(f"'{root}' is not a known kind of dataset. Name {kinds}.")
