"""The SO-101's model with convex hulls in place of its meshes, and LeRobot's units for it."""

import os
from itertools import pairwise, product
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from composer.system.errors import InputError

MODEL_FILE, VARIABLE = "so101_new_calib.xml", "SO101_MODEL"
JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
DEGREES_PER_UNIT = np.array([1, 1, 1, 1, 1, 1.1])
DEGREES_AT_ZERO = np.array([0, 0, 0, 0, 0, -10])
"""LeRobot gives five joints in degrees, and the gripper's range of -10 to 100 as 0 to 100."""
ENCODER_STEP = 360 / 4096
"""Degrees."""
GRIPPER_TORQUE = 1.5
"""Newton metres. LeRobot limits this motor to half its torque."""
CUTS = {
    "wrist_roll_follower_so101_v1": (2, [-0.09, -0.065, -0.048, -0.0375]),
    "moving_jaw_so101_v1": (1, [-0.062, -0.024]),
    "base_so101_v2": (2, [0.016]),
    "upper_arm_so101_v1": (0, [-0.09, -0.03]),
    "under_arm_so101_v1": (0, [-0.09, -0.03]),
}
"""The axis and planes, in the link's frame, that cut a concave part into nearly convex pieces."""
TOUCHING = ("lower_arm", "wrist", "gripper", "moving_jaw_so101_v1")
"""The links that can reach the table's things."""
_STL_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
_DIRECTIONS = np.array(list(product((-1, -0.2, 0.2, 1), repeat=3)))


def to_radians(values: np.ndarray) -> np.ndarray:
    return np.radians(values * DEGREES_PER_UNIT + DEGREES_AT_ZERO)


def to_lerobot(radians: np.ndarray) -> np.ndarray:
    """What the motors' encoders would read."""
    degrees = (np.degrees(radians) / ENCODER_STEP).round() * ENCODER_STEP
    return ((degrees - DEGREES_AT_ZERO) / DEGREES_PER_UNIT).astype(np.float32)


def read_arm(folder: str | Path | None) -> Element:
    """The arm's MJCF. It uses the classes and materials of `scene.xml`."""
    path = Path(folder or os.environ.get(VARIABLE, "")).expanduser() / MODEL_FILE
    if not path.is_file():
        raise InputError(
            f"There is no '{path}'. Set {VARIABLE}, or the option 'model', to the folder "
            "Simulation/SO101 of github.com/TheRobotStudio/SO-ARM100."
        )
    root = ElementTree.parse(path).getroot()
    for assets in root.findall("asset"):
        root.remove(assets)
    assets = SubElement(root, "asset")
    for link in root.findall(".//body"):
        for geom in link.findall("geom"):
            link.remove(geom)
            if geom.get("class") == "visual":
                _add_part(link, assets, geom, path.parent / "assets")
    motor = root.find("actuator/*[@name='gripper']")
    motor.set("forcerange", f"{-GRIPPER_TORQUE} {GRIPPER_TORQUE}")
    return root


def _add_part(link: Element, assets: Element, geom: Element, meshes: Path) -> None:
    part = geom.get("mesh")
    if not (file := meshes / f"{part}.stl").is_file():
        raise InputError(f"There is no '{file}'. The arm's model needs its whole folder.")
    triangles = np.fromfile(file, _STL_TRIANGLE, offset=84)["corners"]
    position, quat = (np.array(geom.get(key).split(), float) for key in ("pos", "quat"))
    turn = Rotation.from_quat(quat, scalar_first=True).as_matrix()
    triangles = (triangles.reshape(-1, 3) @ turn.T + position).reshape(-1, 3, 3)
    axis, planes = CUTS.get(part, (0, []))
    for low, high in pairwise([-1, *planes, 1]):
        name, corners = f"piece {len(assets)}", _hull(_between(triangles, axis, low, high))
        # Faces share no corners, so that each is shaded flat.
        faces = np.arange(len(corners))
        SubElement(assets, "mesh", name=name, vertex=_text(corners), face=_text(faces))
        kind = "arm" if link.get("name") in TOUCHING else "look"
        material = "servo" if part.startswith("sts3215") else "plastic"
        SubElement(link, "geom", {"class": kind}, type="mesh", mesh=name, material=material)


def _between(triangles: np.ndarray, axis: int, low: float, high: float) -> np.ndarray:
    """The corners between two planes, and the points where edges cross those."""
    starts, ends = triangles.reshape(-1, 3), np.roll(triangles, 1, axis=1).reshape(-1, 3)
    points = [starts[(low <= starts[:, axis]) & (starts[:, axis] <= high)]]
    for plane in (low, high):
        crosses = (starts[:, axis] < plane) & (plane < ends[:, axis])
        start, edge = starts[crosses], (ends - starts)[crosses]
        points.append(start + edge * ((plane - start[:, axis]) / edge[:, axis])[:, None])
    return np.concatenate(points)


def _hull(points: np.ndarray) -> np.ndarray:
    """A coarse convex hull, as three corners for each face, anticlockwise from outside."""
    extremes = points[np.unique((_DIRECTIONS / np.ptp(points, axis=0) @ points.T).argmax(1))]
    hull = ConvexHull(extremes)
    faces = extremes[hull.simplices]
    normals = np.cross(faces[:, 1] - faces[:, 0], faces[:, 2] - faces[:, 0])
    inward = (normals * hull.equations[:, :3]).sum(1) < 0
    faces[inward] = faces[inward, ::-1]
    return faces.reshape(-1, 3)


def _text(numbers: np.ndarray) -> str:
    return " ".join(map(str, numbers.round(6).ravel()))
