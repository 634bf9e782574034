"""One reader for each format, and one cache and one sampler for them all."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from composer import limits
from composer.data.calvin import CalvinDataset
from composer.data.dataset import Dataset, Reader
from composer.data.hdf5 import Hdf5Dataset
from composer.data.hub import downloaded, is_hub_id
from composer.data.lerobot import LeRobotDataset
from composer.data.replay_buffer import ReplayBuffer
from composer.errors import InputError

READERS: tuple[type[Reader], ...] = (LeRobotDataset, CalvinDataset, ReplayBuffer, Hdf5Dataset)


def open_dataset(path: str | Path, state: Sequence[str] = ()) -> Dataset:
    """Opens demonstrations in whichever known format they have, on disk or by their Hub id.

    `state` names the fields of a LeRobot or HDF5 dataset that make up the robot's own state.
    """
    root = (
        downloaded(path) if isinstance(path, str) and is_hub_id(path) else Path(path).expanduser()
    )
    if not root.exists():
        raise InputError(f"There is no folder '{root}'. Name the folder that holds the dataset.")
    for reader in READERS:
        if reader.recognises(root):
            if state and reader not in (LeRobotDataset, Hdf5Dataset):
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
    kinds = ", or ".join(reader.looks_like for reader in READERS)
    raise InputError(f"'{root}' is not a known kind of dataset. Name {kinds}.")
