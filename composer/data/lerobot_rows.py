"""One episode's rows in a LeRobot Parquet file, which may hold thousands of episodes."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from composer.data.dataset import Unreadable
from composer.data.images import decoded
from composer.data.lerobot_index import Entry

NO_ROWS = np.zeros(0, int)


class _File(NamedTuple):
    table: Any
    """pyarrow's. That library takes too long to import for other formats to wait for it."""
    scalars: dict[str, np.ndarray]
    episodes: dict[int, np.ndarray]
    """The row numbers of each episode."""


class Rows:
    def __init__(
        self, entry: Entry, columns: tuple[str, ...], task_columns: tuple[str, ...], fps: float
    ) -> None:
        """`columns` must be in the file, and `task_columns` are read if they are."""
        self.path, optional = entry.rows, ("timestamp", "frame_index", *task_columns)
        try:
            status = self.path.stat()
            self._file = _read(self.path, columns, optional, (status.st_size, status.st_mtime_ns))
        except FileNotFoundError:
            raise Unreadable(self.path, "the file is missing") from None
        except KeyError as error:
            raise Unreadable(self.path, f"the column {error} is missing") from error
        except (OSError, TypeError, ValueError) as error:
            raise Unreadable(self.path, "the file is truncated or damaged") from error
        self._rows = self._file.episodes.get(entry.episode_index, NO_ROWS)
        stamps = self.scalars("timestamp")
        self.stamps = np.arange(len(self)) / fps if stamps is None else stamps.astype(np.float64)

    def __len__(self) -> int:
        return len(self._rows)

    def scalars(self, column: str) -> np.ndarray | None:
        values = self._file.scalars.get(column)
        return None if values is None else values[self._rows]

    def vectors(self, columns: Sequence[str], steps: slice) -> np.ndarray:
        """The columns side by side. Each may hold numbers, lists, or lists of lists."""
        parts = []
        for column in columns:
            try:
                values = _flattened(self._cells(column, steps))
                parts.append(values if values.dtype.kind == "f" else values.astype(np.float32))
            except (TypeError, ValueError) as error:
                raise Unreadable(self.path, f"{column} is not numbers of one length") from error
        return np.hstack(parts)

    def pictures(self, column: str, steps: slice, root: Path) -> Iterator[np.ndarray]:
        """Images that are stored in the rows, or else in files under `root` that the rows name."""
        for cell in self._cells(column, steps).to_pylist():
            try:
                image = decoded(cell["bytes"] or _bytes_under(root, cell["path"]))
            except (OSError, TypeError) as error:
                raise Unreadable(
                    self.path, f"an image of {column} is missing or damaged"
                ) from error
            yield image

    def _cells(self, column: str, steps: slice) -> Any:
        # Taking rows from a whole column would first join all of its row groups.
        rows = self._rows[steps]
        return self._file.table[column][rows[0] : rows[-1] + 1].take(rows - rows[0])


@lru_cache(maxsize=4)
def _read(
    path: Path, columns: tuple[str, ...], optional: tuple[str, ...], version: object
) -> _File:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        names = file.schema_arrow.names
        if missing := [name for name in ("episode_index", *columns) if name not in names]:
            raise KeyError(missing[0])
        present = ["episode_index", *(name for name in optional if name in names)]
        table = file.read([*dict.fromkeys([*present, *columns])], use_threads=False)
    if not len(table):
        return _File(table, {}, {})
    scalars = {name: _flattened(table[name])[:, 0] for name in present}
    order = scalars["episode_index"].argsort(kind="stable")
    numbers, starts = np.unique(scalars["episode_index"][order], return_index=True)
    return _File(
        table, scalars, dict(zip(numbers.tolist(), np.split(order, starts[1:]), strict=True))
    )


def _flattened(cells: Any) -> np.ndarray:
    """Rows x values, for a pyarrow column of scalars or of lists nested to any depth."""
    values = cells.combine_chunks()
    values = getattr(values, "storage", values)  # Hugging Face's Array2D is an extension type.
    while hasattr(values, "value_lengths"):
        if values.null_count or len(values.value_lengths().unique()) > 1:
            raise ValueError("The lists differ in length.")
        values = values.flatten()
    return values.to_numpy(zero_copy_only=False).reshape(len(cells), -1)


def _bytes_under(root: Path, name: str) -> bytes:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise FileNotFoundError(name)
    return (root / name).read_bytes()
