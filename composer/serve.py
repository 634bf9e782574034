"""Serves a policy over openpi's protocol, with its trace beside the actions."""

import ipaddress
import os
import socket

import composer
from composer.policy.config import read_stored
from composer.policy.overrides import DEPLOYED
from composer.policy.settings import load_evaluation
from composer.serving.requests import RequestReader
from composer.system.command import add_device, add_policy, parser_for, run_command
from composer.system.console import console
from composer.system.errors import InputError

KEY = "COMPOSER_API_KEY"


def main(arguments: list[str] | None = None) -> None:
    parser = parser_for("serve", __doc__)
    add_policy(parser)
    add_device(parser)
    parser.add_argument("--port", type=int, default=8000, metavar="P", help="0 takes a free one")
    parser.add_argument(
        "--host", default="127.0.0.1", help=f"any but loopback needs a key in ${KEY}"
    )
    parser.add_argument(
        "--camera",
        action="append",
        default=[],
        metavar="NAME=KEY",
        help="the request's key for one of the policy's cameras, such as top=images/cam_low",
    )
    parser.add_argument("--prompt", metavar="TEXT", help="for requests that bring none")
    options = parser.parse_intermixed_args(arguments)
    if not 0 <= options.port < 2**16:
        parser.error("--port takes 0 to 65535")
    if not all("=" in pair for pair in options.camera):
        parser.error("--camera takes NAME=KEY")
    load_evaluation(options.run, options.overrides, DEPLOYED)
    cameras = dict(pair.split("=", 1) for pair in options.camera)
    reader = RequestReader(read_stored(options.run).spec, cameras, options.prompt)

    key = os.environ.get(KEY)
    with _listener(options.host, options.port, key) as listener:
        agent = composer.load(options.run, options.device, overrides=options.overrides)
        from composer.serving.server import make_server

        host, port = listener.getsockname()[:2]
        with make_server(agent, listener, key, reader) as server:
            console.print(f"Serving on ws://{f'[{host}]' if ':' in host else host}:{port}")
            server.serve_forever()


def _listener(host: str, port: int, key: str | None) -> socket.socket:
    if not key and not _is_loopback(host):
        raise InputError(
            f"Other machines could reach '{host}', so it needs an API key. Set {KEY}, "
            "and give clients the same as api_key."
        )
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"Nothing can listen on {host}, port {port} ({error}). Choose another --host or --port."
        ) from error


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


if __name__ == "__main__":
    run_command(main)
