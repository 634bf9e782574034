"""The messages that openpi's three example clients send, and what they expect in return."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from composer.policy.model import Policy
from composer.runtime.agent import Agent
from composer.serving.requests import RequestReader
from composer.serving.session import Session
from composer.serving.wire import pack, unpack
from composer.system.errors import InputError


@pytest.fixture
def serve(make_policy, stub_text):
    def session(cameras, size, columns, named=None, **facts):
        policy, _ = make_policy("selector.kind=global")
        sizes = dict.fromkeys(cameras, size)
        shapes = {"cameras": sizes, "state": columns, "action": columns, "switches": ()}
        spec = policy.spec.model_copy(update=shapes | facts)
        planner = Agent(Policy(policy.model, spec, saved_encoder={}), stub_text)
        return Session(planner, RequestReader(spec, named))

    return session


def marked(size, shade):
    """Bright, with one darker corner."""
    image = np.full((*size, 3), 200, np.uint8)
    image[: size[0] // 2, : size[1] // 3] = shade
    return image


def padded(image):
    return np.array(ImageOps.pad(Image.fromarray(image), (224, 224), Image.Resampling.BILINEAR))


def ask(session, message):
    """The reply's actions, and the images that reached the policy."""
    reply = unpack(pack(session.answer(unpack(pack(message)))))
    return reply["actions"], session.last.observation["images"]


def assert_shows(image, original):
    assert image.shape == original.shape and np.abs(image - original.astype(int)).mean() < 3


@pytest.mark.parametrize("trained_on_its_files", [True, False])
def test_the_libero_client_is_not_mirrored(serve, trained_on_its_files):
    """LIBERO draws upside down. Its files are read upright, but the client turns its images."""
    options = {"simulator": "composer/Libero-v0", "simulator_options": {"mirrored": False}}
    session = serve(
        ["agentview", "eye_in_hand"], (128, 128), 8, **options if trained_on_its_files else {}
    )
    drawn = [marked((128, 128), shade) for shade in (20, 90)]
    keys = ["observation/image", "observation/wrist_image"]
    message = {key: padded(image[::-1, ::-1]) for key, image in zip(keys, drawn, strict=True)}
    actions, images = ask(session, message | {"observation/state": np.zeros(8), "prompt": "go"})
    assert len(actions) >= 5
    for image, original in zip(images.values(), drawn, strict=True):
        assert_shows(image, original[::-1] if trained_on_its_files else original[::-1, ::-1])


@pytest.mark.parametrize("cameras", [["top"], ["cam_high", "cam_left_wrist"]])
def test_the_aloha_client_gets_its_25_steps(serve, cameras):
    session = serve(cameras, (48, 64), 14, has_language=False)
    names = ["cam_high", "cam_left_wrist", "cam_low"]
    drawn = {name: marked((48, 64), 40 * number) for number, name in enumerate(names)}
    sent = {name: padded(image).transpose(2, 0, 1) for name, image in drawn.items()}
    for _ in range(2):
        actions, images = ask(session, {"state": np.zeros(14), "images": sent})
    assert actions.shape == (25, 14) and (actions[4:] == actions[3]).all()
    for image, original in zip(images.values(), drawn.values(), strict=False):
        assert_shows(image, original)


def test_the_droid_client_gets_a_chunk_of_10_by_8(serve):
    session = serve(["outside", "hand"], (45, 80), 8)
    drawn = [marked((45, 80), shade) for shade in (20, 90)]
    message = {
        "observation/exterior_image_1_left": padded(drawn[0]),
        "observation/wrist_image_left": padded(drawn[1]),
        "observation/joint_position": np.arange(7.0),
        "observation/gripper_position": np.array([7.0]),
        "prompt": "go",
    }
    actions, images = ask(session, message)
    assert actions.shape == (10, 8) and session.last.observation["state"].tolist() == [*range(8)]
    for image, original in zip(images.values(), drawn, strict=True):
        assert_shows(image, original)


def test_a_camera_can_be_given_any_key(serve):
    session, image = (
        serve(["top"], (48, 64), 2, named={"top": "images/cam_low"}),
        marked((48, 64), 9),
    )
    sent = {"cam_high": marked((48, 64), 99), "cam_low": image}
    assert_shows(
        ask(session, {"state": np.zeros(2), "images": sent, "prompt": ""})[1]["top"], image
    )
    with pytest.raises(InputError, match="Did you mean 'top'"):
        serve(["top"], (48, 64), 2, named={"tpo": "images/cam_low"})


@pytest.mark.parametrize("key", ["force_skil", "promt", "observation/stat", "observation/imag"])
def test_an_unknown_key_is_named(serve, key):
    good = {"observation/image": marked((48, 64), 9), "observation/state": [0, 0], "prompt": "go"}
    meant = next((name for name in good if name[:-2] == key[:-1]), None)
    message = {key if name == meant else name: value for name, value in good.items()}
    with pytest.raises(ValueError, match=f"unknown key '{key}'. Did you mean"):
        serve(["top"], (48, 64), 2).answer({key: "x"} | message)


def test_a_squeezed_image_is_not_taken_for_a_padded_one(serve):
    message = {"observation/image": marked((224, 224), 9), "observation/state": [0, 0]}
    with pytest.raises(ValueError, match="Camera 'top'"):
        serve(["top"], (48, 64), 2).answer(message | {"prompt": "go"})
