"""Names what a path holds when no reader can open it, and says what to do."""

from itertools import islice
from pathlib import Path

LFS_POINTER = "the file is a Git LFS pointer, which `git lfs pull` replaces with the data"
LFS_START = b"version https://git-lfs."
MOST_FILES = 2000
"""How many of a folder's files are looked at. It may be a whole disk."""

CONVERT = "Convert it to a LeRobot dataset first."
FORMATS = {
    ("*.tfrecord*", "features.json"): (
        f"RLDS (TensorFlow Datasets), which is not read. {CONVERT} "
        "Most of Open X-Embodiment is on the Hub in that form."
    ),
    ("*.bag", "*.mcap", "*.db3"): f"ROS bags, which are not read. {CONVERT}",
    ("meta_data/info.json",): "a LeRobot v1 dataset. Convert it with LeRobot's own tools.",
    ("*.lance",): f"Lance tables, which are not read. {CONVERT}",
    ("meta/info.json",): "a LeRobot dataset further down. Name that dataset's own folder.",
    ("*.parquet",): "Parquet files, but not LeRobot's meta/info.json. Get a whole copy.",
    ("*.zip", "*.tar", "*.tar.*", "*.tgz"): "an archive. Unpack it first.",
}
"""What files with these names mean."""


def is_lfs_pointer(path: str | Path) -> bool:
    try:
        if not Path(path).is_file():
            return False
        with Path(path).open("rb") as file:
            return file.read(len(LFS_START)) == LFS_START
    except OSError:
        return False


def lfs_problem(root: Path) -> str | None:
    """A message about the first Git LFS pointer at or under `root`, if there is one."""
    return next((f"{path}: {LFS_POINTER}." for path in _paths(root) if is_lfs_pointer(path)), None)


def other_format(root: Path) -> str | None:
    """A message that names the format at `root`, if it is a well-known one that we do not read."""
    paths = _paths(root)
    for patterns, meaning in FORMATS.items():
        for path in paths:
            if any(map(path.match, patterns)):
                return f"'{root}' holds {meaning} (This is seen from '{path}'.)"
    return None


def _paths(root: Path) -> list[Path]:
    found = islice((path for path in root.rglob("*") if ".git" not in path.parts), MOST_FILES)
    return [root, *sorted(found)]
