"""Reads a request: in our own keys, or those of openpi's clients for LIBERO, ALOHA and DROID."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from composer.data.images import Size, resized
from composer.envs.catalogue import environment_of
from composer.policy.spec import Spec
from composer.recipe.evaluation import Evaluation
from composer.system.errors import InputError, suggest

OPTIONS = ("prompt", "force_skill", "drop_slots", "seed", "reset", "executed", "delay")
LONGEST_PROMPT = 4000
"""Reading a longer one would keep every other client waiting."""
OPENPI_SIDE = 224
"""openpi's clients shrink each image into a square of this side, and pad it with black."""
PADDED = (OPENPI_SIDE, OPENPI_SIDE)


class Client(NamedTuple):
    """How one kind of client writes its requests, and what it does with the replies."""

    state: tuple[str, ...]
    """The keys whose values are joined into the state."""
    cameras: tuple[str, ...]
    """The keys that stand for the policy's first cameras, unless they come by their own names."""
    executes: tuple[int, ...] = ()
    """How many actions it may run before it asks again."""
    least_actions: int = 0
    most_actions: int | None = None


OWN = Client(("observation/state",), ("observation/image", "observation/wrist_image"))
LIBERO = OWN._replace(executes=(5,), least_actions=5)
ALOHA = Client(("state",), ("images/cam_high",), executes=(25, 10), least_actions=25)
DROID = Client(
    ("observation/joint_position", "observation/gripper_position"),
    ("observation/exterior_image_1_left", "observation/wrist_image_left"),
    executes=(8,),
    least_actions=10,
    most_actions=10,
)


class RequestReader:
    def __init__(
        self, spec: Spec, cameras: Mapping[str, str] | None = None, prompt: str | None = None
    ) -> None:
        """`cameras` gives the request's key for some cameras. `prompt` is for requests without."""
        self.spec, self.named_keys = spec, dict(cameras or {})
        for camera in self.named_keys.keys() - spec.cameras.keys():
            raise InputError(
                f"The policy has no camera '{camera}'. {suggest(camera, spec.cameras)}"
            )
        usual = spec.bounds.only_instruction if spec.has_language else ""
        self.prompt = usual if prompt is None else prompt
        environment = environment_of(spec.simulator, Evaluation())
        self.is_mirrored = environment is not None and environment.openpi_mirrors(spec)

    def camera_keys(self, client: Client = OWN) -> dict[str, list[str]]:
        """The keys under which each camera's image is looked for, in that order."""
        prefix = client.cameras[0].partition("/")[0]
        own = {camera: f"{prefix}/{camera}" for camera in self.spec.cameras} | self.named_keys
        usual = dict(zip(own, client.cameras, strict=False))
        return {
            camera: [key, *({usual[camera]} - {*own.values()} if camera in usual else ())]
            for camera, key in own.items()
        }

    def read(self, message: dict[str, Any]) -> tuple[dict[str, Any], Client]:
        """The checked observation, and the kind of client that sent it."""
        if isinstance(nested := message.get("images"), dict):
            message = {k: v for k, v in message.items() if k != "images"}
            message |= {f"images/{name}": image for name, image in nested.items()}
        client = next((c for c in (ALOHA, DROID) if c.state[0] in message), OWN)
        keys = self.camera_keys(client)
        _require_known(message, [*OPTIONS, *client.state, *client.cameras], keys)

        def first_of(*keys: str) -> str:
            if not (found := [key for key in keys if key in message]):
                raise ValueError(f"The message has no {' or '.join(map(repr, keys))}.")
            return found[0]

        images = {}
        for camera, choices in keys.items():
            image = message[key := first_of(*choices)]
            if isinstance(image, np.ndarray) and image.ndim == 3 and image.dtype == np.uint8:
                image = np.moveaxis(image, 0, -1) if client is ALOHA and len(image) == 3 else image
                if image.shape == (*PADDED, 3):
                    image = self._unpadded(image, camera)
                    if key in OWN.cameras and self.is_mirrored:
                        image = image[:, ::-1]
                    if key in OWN.cameras and (self.is_mirrored or self._size(camera) != PADDED):
                        client = LIBERO
            images[camera] = image
        parts = [message[first_of(key)] for key in client.state if self.spec.state] or [[]]
        prompt = (
            message[first_of("prompt")]
            if self.prompt is None
            else message.get("prompt", self.prompt)
        )
        if not isinstance(prompt, str) or len(prompt) > LONGEST_PROMPT:
            raise ValueError(f"'prompt' must be text of at most {LONGEST_PROMPT} characters.")
        state = parts[0] if len(parts) == 1 else np.hstack(parts)
        return self.spec.checked({"images": images, "state": state, "instruction": prompt}), client

    def _size(self, camera: str) -> Size:
        return self.spec.recorded.get(camera, self.spec.cameras[camera])

    def _unpadded(self, image: np.ndarray, camera: str) -> np.ndarray:
        """Takes off the black bars that keep the data's aspect ratio. Without them it is left."""
        size = self._size(camera)
        height, width = (int(side / (max(size) / OPENPI_SIDE)) for side in size)
        top, left = (OPENPI_SIDE - height) // 2, (OPENPI_SIDE - width) // 2
        inner = image[top : top + height, left : left + width]
        has_bars = np.count_nonzero(inner) == np.count_nonzero(image)
        return resized(np.array(inner), self.spec.cameras[camera]) if has_bars else image


def _require_known(
    message: dict[str, Any], usual: list[str], cameras: dict[str, list[str]]
) -> None:
    """An image of a camera that the policy does not use is no fault, but any other key is."""
    known = list(dict.fromkeys([*usual, *(key for keys in cameras.values() for key in keys)]))
    has_all_cameras = all(message.keys() & keys for keys in cameras.values())
    for key, value in message.items():
        is_spare_image = has_all_cameras and isinstance(value, np.ndarray) and value.ndim == 3
        if key not in known and not is_spare_image:
            raise ValueError(f"The message has an unknown key {key!r}. {suggest(str(key), known)}")
