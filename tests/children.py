"""Runs `composer.fit` in real processes, forked from one that has done the slow imports."""

import multiprocessing
import os
import pkgutil
import resource
import socket
import sys
from functools import wraps
from itertools import count
from pathlib import Path
from unittest.mock import patch

from composer import fit
from composer.system.command import run_command

CONTEXT = multiprocessing.get_context("forkserver")
LATE = ["transformers.models.bert.modeling_bert", "torch.utils.tensorboard", "zarr", "pytest"]
CONTEXT.set_forkserver_preload(["composer.training.run", *LATE])
SECONDS = 120


class Fit:
    """`at` is a function's name, the call before which to do something, and what."""

    def __init__(self, *arguments, at=None, **variables):
        self.log = Path(f"{next(_numbers)}.log").absolute()
        variables |= {"COMPOSER_CACHE": os.environ["COMPOSER_CACHE"]}
        self.process = CONTEXT.Process(target=_fit, args=(arguments, at, variables, self.log))
        self.process.start()

    @property
    def status(self):
        self.process.join(SECONDS)
        self.process.kill()
        return self.process.exitcode

    @property
    def said(self):
        return self.log.read_text()


def context(*arguments, launcher="torchrun", at=(None, None)):
    """Two processes on loopback, with the variables that the launcher would give them."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free.getsockname()[1]}

    def variables(rank):
        if launcher == "torchrun":
            return {"WORLD_SIZE": 2, "RANK": rank, "LOCAL_RANK": rank}
        tasks = {"NTASKS": 2, "NTASKS_PER_NODE": 1, "PROCID": rank, "LOCALID": 0, "NODEID": rank}
        return {f"SLURM_{name}": value for name, value in tasks.items()}

    return [Fit(*arguments, at=at[rank], **shared, **variables(rank)) for rank in (0, 1)]


def limit_files(size, *_):
    """Writing more then fails as it does on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def send(number, *_):
    os.kill(os.getpid(), number)


_numbers = count()


def _fit(arguments, at, variables, log):
    os.environ.update({name: str(value) for name, value in variables.items()})
    sys.stdout = sys.stderr = log.open("w", buffering=1)
    if at:
        (name, when, deed), calls = at, count(1)
        original = pkgutil.resolve_name(name)

        @wraps(original)
        def hooked(*given, **named):
            if next(calls) == when:
                deed(*given)
            return original(*given, **named)

        patch(name, hooked).start()
    run_command(lambda: fit.main(["tiny.yaml", *arguments]))
