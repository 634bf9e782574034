"""One reader for each format, and one cache and one sampler for them all."""

from pathlib import Path

from composer.data.calvin import CalvinDataset
from composer.data.dataset import Dataset
from composer.data.replay_buffer import ReplayBuffer
from composer.errors import InputError

READERS: tuple[type[Dataset], ...] = (CalvinDataset, ReplayBuffer)


def open_dataset(path: str | Path) -> Dataset:
    """Opens a folder of demonstrations in whichever known format it has."""
    root = Path(path).expanduser()
    if not root.is_dir():
        raise InputError(f"There is no folder '{root}'. Name the folder that holds the dataset.")
    for reader in READERS:
        if reader.recognises(root):
            dataset = reader(root)
            if not len(dataset):
                raise InputError(f"'{root}' holds no episodes.")
            return dataset
    raise InputError(
        f"'{root}' is not a known kind of dataset. Name a CALVIN folder (it holds training/) "
        "or a Diffusion Policy replay buffer (a .zarr folder)."
    )
