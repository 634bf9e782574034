"""Adds textured materials and turned meshes to a scene."""

from collections.abc import Sequence

import mujoco
import numpy as np

Profile = Sequence[tuple[float, float]]
"""Radius and height in millimetres, with the visible surface on the left of the way."""


class Workshop:
    def __init__(self, spec: mujoco.MjSpec) -> None:
        self.spec = spec
        self.images: dict[str, np.ndarray] = {}

    def material(self, name: str, image: np.ndarray, *, cube: bool = False) -> str:
        """A material that shows `image`: with `cube`, on each face of a box."""
        self.spec.add_texture(
            name=name,
            type=mujoco.mjtTexture.mjTEXTURE_CUBE if cube else mujoco.mjtTexture.mjTEXTURE_2D,
            builtin=mujoco.mjtBuiltin.mjBUILTIN_FLAT,
            width=len(image),
            height=len(image),
        )
        material = self.spec.add_material(name=name, specular=0.2)
        material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
        self.images[name] = np.tile(image, (6, 1, 1)) if cube else image
        return name

    def lathe(self, name: str, profile: Profile, sides: int = 12, notch: float = 0) -> None:
        """Turns a profile into a mesh. `notch` draws every other side in, by that share."""
        radius, height = np.array(profile).T / 1000
        length = np.append(0, np.hypot(np.diff(radius), np.diff(height)).cumsum())
        around = np.linspace(0, 1, sides + 1)
        radii = np.outer(radius.clip(1e-4), 1 - notch * (np.arange(sides + 1) % 2))
        u, v = np.meshgrid(around, 0.02 + 0.96 * length / length[-1])
        x, y = radii * np.cos(2 * np.pi * u), radii * np.sin(2 * np.pi * u)
        ids = np.arange(u.size).reshape(u.shape)
        a, b, c, d = ids[:-1, :-1], ids[1:, :-1], ids[1:, 1:], ids[:-1, 1:]
        faces = np.stack([a, b, c, a, c, d], -1).ravel().tolist()
        self.spec.add_mesh(
            name=name,
            uservert=np.stack([x, y, np.broadcast_to(height[:, None], x.shape)], -1).ravel(),
            usertexcoord=np.stack([u, v], -1).ravel(),
            userface=faces,
            userfacetexcoord=faces,
            inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL,
        )

    def attach(self, body: str, mesh: str, material: str) -> None:
        """Shows a mesh on a body, as the geom `BODY MESH`."""
        self.spec.body(body).add_geom(
            self.spec.find_default("look"),
            name=f"{body} {mesh}",
            type=mujoco.mjtGeom.mjGEOM_MESH,
            meshname=mesh,
            material=material,
        )

    def compile(self) -> mujoco.MjModel:
        model = self.spec.compile()
        for name, image in self.images.items():
            start = model.tex_adr[model.texture(name).id]
            model.tex_data[start : start + image.size] = image.clip(0, 255).ravel()
        return model
