"""The processes that train one run, as torchrun or srun started them. Usually there is one.

Rank 0 alone prints, writes the run folder and evaluates. A process that is
alone needs no torch for any of this, so that bad input is still refused at once.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

from composer.recipe.schema import Recipe
from composer.recipe.sources import Sources
from composer.system.console import console
from composer.system.errors import InputError

T = TypeVar("T")

WAIT_FOR_RANK_ZERO = timedelta(days=7)
"""How long the others wait while rank 0 records, caches or finds slots."""


@dataclass(frozen=True)
class DistributedContext:
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    machines: int = 1
    cluster: Any = None
    """Lightning's view of the launcher."""
    group: Any = None
    """A process group on the CPU, for all that is exchanged but gradients."""

    @property
    def is_rank_zero(self) -> bool:
        return self.rank == 0

    def all_gather(self, value: T) -> list[T]:
        """Every process's value, once all have got here."""
        values = [value] * self.size
        if self.size > 1:
            import torch.distributed

            torch.distributed.all_gather_object(values, value, self.group)
        return values

    def on_rank_zero(self, work: Callable[[], T]) -> T:
        """Runs `work` on rank 0. Every process gets its result, or raises its `InputError`."""
        outcome: Any = None
        try:
            outcome = work() if self.is_rank_zero else None
        except InputError as error:
            outcome = error
        if isinstance(outcome := self.all_gather(outcome)[0], InputError):
            raise outcome
        return outcome


def is_launched() -> bool:
    """Whether torchrun or srun started this process. As in Lightning, a shell does not count."""
    in_shell = os.environ.get("SLURM_JOB_NAME") in ("bash", "interactive")
    return "LOCAL_RANK" in os.environ or (int(os.getenv("SLURM_NTASKS", 1)) > 1 and not in_shell)


def relaunch(recipe: Recipe, sources: Sources, arguments: list[str]) -> None:
    """Runs `composer.fit` under torchrun, once for each of `hardware.devices`, and waits."""
    _require_even_shares(recipe, sources, devices := recipe.hardware.devices)
    from torch.distributed.run import main as torchrun

    torchrun(["--standalone", f"--nproc-per-node={devices}", "-m", "composer.fit", *arguments])


@contextmanager
def joined(recipe: Recipe, sources: Sources) -> Iterator[DistributedContext]:
    """Joins the launcher's other processes, if there are any, for the length of the block."""
    if not is_launched():
        yield DistributedContext()
        return
    import torch.distributed as dist
    from lightning.pytorch.plugins.environments import SLURMEnvironment, TorchElasticEnvironment

    from composer.system.devices import device_named

    by_torchrun = "LOCAL_RANK" in os.environ
    try:
        cluster = TorchElasticEnvironment() if by_torchrun else SLURMEnvironment(auto_requeue=False)
    except RuntimeError as error:
        raise InputError(str(error)) from error
    rank, size = cluster.global_rank(), cluster.world_size()
    _require_even_shares(recipe, sources, size)
    device = device_named(recipe.hardware.device, cluster.local_rank())
    os.environ.update(MASTER_ADDR=cluster.main_address, MASTER_PORT=str(cluster.main_port))
    console.quiet = rank > 0
    console.print(f"Waiting until {'torchrun' if by_torchrun else 'srun'} has started all {size}.")
    has_nccl = device.type == "cuda" and dist.is_nccl_available()  # Windows has none.
    dist.init_process_group("nccl" if has_nccl else "gloo", rank=rank, world_size=size)
    try:
        group = dist.new_group(backend="gloo", timeout=WAIT_FOR_RANK_ZERO)
        machines = len(
            set(DistributedContext(rank, size, group=group).all_gather(cluster.node_rank()))
        )
        yield DistributedContext(rank, size, cluster.local_rank(), machines, cluster, group)
    finally:
        dist.destroy_process_group()


def _require_even_shares(recipe: Recipe, sources: Sources, size: int) -> None:
    for name, stage in recipe.stages.items():
        if stage.steps and stage.batch_size % size:
            raise sources.error(
                f"stages.{name}.batch_size",
                f"{size} processes cannot share {stage.batch_size} evenly. Make it a multiple.",
            )
