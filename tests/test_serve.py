"""The server, on loopback, as openpi's client meets it."""

import socket
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from threading import Thread

import msgpack
import numpy as np
import pytest
import torch
from websockets import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from composer import serve
from composer.runtime.agent import Agent
from composer.serving.server import make_server
from composer.serving.session import Session
from composer.serving.wire import pack, unpack
from composer.system.errors import InputError


@pytest.fixture
def planner(make_policy, stub_text):
    return Agent(
        make_policy("data.cameras=[static, wrist]", "execution.glance=false")[0], stub_text
    )


@pytest.fixture
def start(planner):
    servers = []

    def serving(key=None):
        listener = socket.create_server(("127.0.0.1", 0))
        servers.append(make_server(planner, listener, key))
        Thread(target=servers[-1].serve_forever).start()
        return f"127.0.0.1:{listener.getsockname()[1]}"

    yield serving
    for server in servers:
        server.shutdown()


@pytest.fixture(scope="module")
def episodes(plain_env):
    """Two frames of each, four steps apart."""
    move = np.array([1, 1, 0, 0, 0, 0, 1.0])
    return [
        [plain_env.reset(seed=s)[0], [plain_env.step(move)[0] for _ in range(4)][-1]]
        for s in range(8)
    ]


def request(frame, **more):
    images = dict(
        zip(["observation/image", "observation/wrist_image"], frame["images"].values(), strict=True)
    )
    return images | {"observation/state": frame["state"], "prompt": frame["instruction"]} | more


def ask(address, *messages, **options):
    with connect(f"ws://{address}", proxy=None, **options) as client:
        assert unpack(client.recv())["horizon"] == 4
        return [client.send(pack(message)) or unpack(client.recv()) for message in messages]


def test_a_request_stands_alone_and_brings_its_trace_as_lists(start, planner, episodes):
    frame = episodes[0][0]
    first, _, again = ask(start(), *(request(f, seed=3) for f in (frame, episodes[1][0], frame)))
    planner.reset(3)
    steps = [planner.act(frame) for _ in range(4)]
    assert np.array_equal(first["actions"], [step.action for step in steps])
    assert np.array_equal(first["actions"], again["actions"])
    assert first["trace"]["slots"] == steps[0].slots and first["trace"]["skill"] == steps[0].skill
    assert (
        isinstance(first["trace"]["slot_scores"], list) and first["server_timing"]["infer_ms"] > 0
    )


def test_each_slot_has_its_name_its_camera_and_a_box_in_that_camera(
    make_policy, stub_text, episodes, monkeypatch
):
    settings = ["world.kind=slot_attention", "world.cameras=2", "world.slots=2"]
    policy, _ = make_policy(*settings, "data.cameras=[static, wrist]", names=["robot", "cup"])
    masks = {"static": torch.zeros(1, 2, 128, 128), "wrist": torch.zeros(1, 2, 64, 64)}
    masks["static"][0, 0, :32, 64:] = masks["wrist"][0, 1, 16:32, :48] = 1
    monkeypatch.setattr(policy.vision.world_model, "masks", lambda _: masks)
    monkeypatch.setattr(
        policy.vision.world_model.extractor, "names", lambda _: torch.tensor([[0, -1, -1, 1]])
    )
    trace = unpack(pack(Session(Agent(policy, stub_text)).answer(request(episodes[0][0]))))["trace"]
    assert trace["slot_names"] == ["robot", "", "", "cup"]
    assert trace["slot_cameras"] == ["static", "static", "wrist", "wrist"]
    assert trace["slot_boxes"] == [[0.5, 0, 1, 0.25], None, None, [0, 0.25, 0.75, 0.5]]


def test_eight_clients_each_carry_their_own_episode(start, planner, episodes):
    address = start()
    with ThreadPoolExecutor(8) as pool:
        replies = pool.map(
            lambda e: ask(address, request(e[0], reset=True), request(e[1])), episodes
        )
    for (before, after), (_, reply) in zip(episodes, replies, strict=True):
        planner.reset(0)
        step = [planner.act(frame) for frame in [before] * 4 + [after]][-1]
        assert np.array_equal(reply["actions"][0], step.action)
        assert reply["trace"]["slot_scores"] == step.slot_scores.tolist()


def array(dtype, shape, data=b"\0" * 8):
    return {b"__ndarray__": True, b"data": data, b"dtype": dtype, b"shape": shape}


def test_a_bad_message_is_answered_in_words_and_harms_no_one_else(start, episodes):
    address, good = start(), request(episodes[0][0])
    bad = [
        ("not text", "hello"),
        ("not msgpack", b"\xc1"),
        ("not msgpack", b"\x91" * 5000),
        ("too many", msgpack.packb([[[]] * 100] * 100)),
        ("must be a map", msgpack.packb(3)),
        ("must hold numbers", msgpack.packb({"observation/state": array("|O", [1])})),
        ("not msgpack", msgpack.packb({"observation/state": array("<f8", [10**12])})),
        ("'observation/static' or 'observation/image'", pack({"prompt": "go"})),
        ("Camera 'wrist'", pack(good | {"observation/wrist_image": np.zeros((3, 3, 3), "u1")})),
        ("'state'", pack(good | {"observation/state": np.full(15, np.nan)})),
        ("'prompt'", pack(good | {"prompt": 7})),
        ("Unknown skill", pack(good | {"force_skill": "fly"})),
        ("'drop_slots'", pack(good | {"drop_slots": [[1]]})),
    ]
    with connect(f"ws://{address}", proxy=None) as bystander:
        bystander.recv()
        for expected, message in [*bad, (None, bytes(2**23 + 1))]:
            with (
                connect(f"ws://{address}", proxy=None) as client,
                pytest.raises(ConnectionClosed) as end,
            ):
                client.recv()
                client.send(message)
                answer = client.recv()
                assert expected in answer
                client.recv()
            assert expected is None or end.value.rcvd.code == 1011
        bystander.send(pack(good))
        assert unpack(bystander.recv())["actions"].shape == (4, 7)


def test_a_key_keeps_strangers_out_and_a_web_page_is_always_one(start, episodes):
    address = start("sésame")
    health = HTTPConnection(address)
    health.request("GET", "/healthz")
    assert health.getresponse().read() == b"OK\n"
    for headers in ({}, {"Authorization": "Api-Key other"}):
        with pytest.raises(InvalidStatus, match="401"):
            ask(address, additional_headers=headers)
    assert ask(
        start("key"), request(episodes[0][0]), additional_headers={"Authorization": "Api-Key key"}
    )
    with pytest.raises(InvalidStatus, match="403"):
        ask(start(), origin="http://localhost")


def test_only_loopback_is_served_without_a_key(trained, monkeypatch):
    monkeypatch.delenv(serve.KEY, raising=False)
    for host in ("0.0.0.0", ""):
        with pytest.raises(InputError, match=serve.KEY):
            serve.main([str(trained), "--host", host])
