"""What all command lines have in common: arguments, and how they end."""

import argparse
import errno
import signal
import sys
from collections.abc import Callable

from composer.system.errors import InputError
from composer.system.folders import user_path
from composer.system.installation import require_own_packages

DEVICES = ("auto", "cpu", "cuda", "mps")
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def run_command(main: Callable[[], None]) -> None:
    """Runs a command, and turns what the user can mend into a message and an exit status."""
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        require_own_packages()
        main()
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except FloatingPointError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except OSError as error:
        if error.errno in NO_ROOM:
            sys.exit(
                f"error: the disk is full ({error}). What was saved before is whole. "
                "Make room, and repeat the command; a run goes on with --resume."
            )
        if error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR):
            sys.exit(f"error: {error}. Check that path, and COMPOSER_CACHE if it lies there.")
        raise


def parser_for(name: str, description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(f"python -m composer.{name}", description=description)


def add_overrides(parser: argparse.ArgumentParser, example: str) -> None:
    parser.add_argument("overrides", nargs="*", default=[], metavar="key=value", help=example)


def add_policy(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=user_path, help="a run folder, its policy/, or a Hub id")
    add_overrides(parser, "such as execution.execute=2 or head.steps=2")


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=DEVICES, default="auto", help="default: a GPU, if any")
