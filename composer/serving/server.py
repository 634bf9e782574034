"""The WebSocket server: who may connect, and what becomes of a bad message."""

import hmac
from contextlib import suppress
from http import HTTPStatus
from socket import socket
from threading import BoundedSemaphore, Lock
from time import perf_counter

from websockets import CloseCode, ConnectionClosed
from websockets.http11 import Request, Response
from websockets.sync.server import Server, ServerConnection, serve

from composer.runtime.planner import Planner
from composer.serving.requests import RequestReader
from composer.serving.session import Session, metadata
from composer.serving.wire import pack, unpack

MOST_CLIENTS = 64
LEAST_MESSAGE_LIMIT = 2**23
"""In bytes. The limit is this, or twice the policy's images."""


def make_server(
    planner: Planner, listener: socket, key: str | None, reader: RequestReader | None = None
) -> Server:
    places, deciding = BoundedSemaphore(MOST_CLIENTS), Lock()
    reader = reader or RequestReader(planner.policy.spec)
    about = metadata(planner, reader)
    images = sum(3 * h * w for h, w, _ in (camera["shape"] for camera in about["cameras"].values()))

    def admit(connection: ServerConnection, request: Request) -> Response | None:
        if request.path == "/healthz":
            return connection.respond(HTTPStatus.OK, "OK\n")
        given = "".join(request.headers.get_all("Authorization")).encode(errors="replace")
        if key and not hmac.compare_digest(given, f"Api-Key {key}".encode()):
            return connection.respond(
                HTTPStatus.UNAUTHORIZED, "Send 'Authorization: Api-Key KEY'.\n"
            )
        return None

    def converse(connection: ServerConnection) -> None:
        session = Session(planner, reader)
        connection.send(pack(about))
        for message in connection:
            started = perf_counter()
            try:
                request = unpack(message)
                with deciding:  # One at a time is quickest, since each uses every core.
                    reply = session.answer(request)
            except ValueError as error:
                connection.send(str(error)[:1000])
                return connection.close(CloseCode.INTERNAL_ERROR, "See the message before this.")
            reply["server_timing"] = {"infer_ms": 1000 * (perf_counter() - started)}
            connection.send(pack(reply))

    def handle(connection: ServerConnection) -> None:
        if not places.acquire(blocking=False):
            return connection.close(CloseCode.TRY_AGAIN_LATER, "There are too many clients.")
        try:
            with suppress(ConnectionClosed):
                converse(connection)
        finally:
            places.release()

    return serve(
        handle,
        sock=listener,
        process_request=admit,
        origins=[None],  # Any page in a browser could otherwise reach a server on loopback.
        compression=None,
        max_size=max(LEAST_MESSAGE_LIMIT, 2 * images),
        max_queue=2,
    )
