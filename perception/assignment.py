"""Solves a batch of linear assignment problems: the cheapest one-to-one matching of each table."""

import numpy as np
import torch
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment
from torch import Tensor

Costs = Float[Tensor, "batch rows columns"]
"""Square tables."""
Columns = Int[Tensor, "batch rows"]
"""The column that each row is given."""

RESOLUTION, LARGEST_COST = 2**24, 2**10
"""Costs are clipped and counted in whole units, so that no rounding can make a path circle."""
UNREACHED = 2**60


def assign(costs: Costs) -> Columns:
    """A batch on an accelerator is solved there, so that a training step never waits for it.

    SciPy is much faster on a CPU. It also takes a single decision, which waits in any case,
    unless that is being exported as a graph.
    """
    if torch.compiler.is_exporting() or (not costs.is_cpu and len(costs) > 1):
        return assign_on_device(costs)
    columns = [linear_sum_assignment(table)[1] for table in costs.cpu().numpy()]
    return torch.from_numpy(np.stack(columns)).to(costs.device)


def assign_on_device(costs: Costs) -> Columns:
    """Adds one row at a time along a shortest augmenting path, for the whole batch at once.

    The number of operations depends on the tables' size alone, so no value is ever read.
    """
    batch, size, _ = costs.shape
    # Each move costs 1 more below. That is less than any real difference, and rules out cycles.
    table = (costs.float().clamp(-LARGEST_COST, LARGEST_COST) * RESOLUTION).round().long() * size
    staying = (1 - torch.eye(size, dtype=torch.long, device=costs.device)) * UNREACHED
    columns = table.new_zeros(batch, 0)
    for row in range(size):
        # moves[b, j, k] is the cost of moving column j's row to column k. A free column has none.
        held = columns[..., None]
        changes = table[:, :row] - table[:, :row].gather(2, held) + 1
        moves = staying.expand(batch, -1, -1).scatter(1, held.expand_as(changes), changes)

        # Bellman-Ford finds the cost of vacating each column, and where its row then goes.
        vacating = torch.zeros_like(table[:, 0]).scatter(1, columns, UNREACHED)
        for _ in range(row + 1):
            vacating, successor = (moves + vacating[:, None]).min(2)
        first = (table[:, row] + vacating).argmin(1, keepdim=True)

        # Each round doubles the length of the path from `first` that is marked.
        on_path, jump = torch.zeros_like(vacating).scatter(1, first, 1), successor
        for _ in range(row.bit_length()):
            on_path, jump = on_path.scatter_add(1, jump, on_path), jump.gather(1, jump)
        is_moved = on_path.gather(1, columns) > 0
        columns = torch.cat([successor.gather(1, columns).where(is_moved, columns), first], 1)
    return columns
