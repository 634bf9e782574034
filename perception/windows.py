"""Lets a language model read an instruction of any length, in windows of `MOST_TOKENS`."""

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

MOST_TOKENS = 77
"""The tokens in one window, which is CLIP's context."""

Ids = Int[Tensor, "batch length"]
"""A row that is longer than one window holds whole windows, one after another."""


def side_by_side(texts: list[list[list[int]]]) -> Ids:
    """Pads each text's windows with zeros to one size, and joins them into one row."""
    count, width = max(map(len, texts)), max(len(window) for text in texts for window in text)
    table = torch.zeros(len(texts), count, width, dtype=torch.long)
    for row, text in zip(table, texts, strict=True):
        for padded, window in zip(row, text, strict=False):
            padded[: len(window)] = torch.tensor(window)
    return table.flatten(1)


def in_windows(ids: Ids) -> Int[Tensor, "windows tokens"]:
    return ids.reshape(-1, min(ids.shape[1], MOST_TOKENS))


def joined(
    embeddings: Float[Tensor, "windows width"], lengths: Int[Tensor, " windows"], batch: int
) -> Float[Tensor, "batch width"]:
    """A weighted mean of each text's windows. Like theirs, its length is 1."""
    if len(embeddings) == batch:
        return embeddings
    lengths = lengths.view(batch, -1)
    # Earlier windows count for more, so that the same windows in another order differ.
    weights = lengths * (1 + 1 / torch.arange(1, lengths.shape[1] + 1, device=lengths.device))
    return F.normalize((weights[..., None] * embeddings.unflatten(0, weights.shape)).sum(1))
