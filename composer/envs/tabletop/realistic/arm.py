"""A robot arm that follows the floating gripper by inverse kinematics, and touches nothing."""

import mujoco
import numpy as np

SHOULDER = np.array([0.365, 0.27, 0.085])
LINK = 0.4
"""The length of the upper arm and of the forearm. They stretch for the far corners of the table."""
WRIST_HEIGHT = 0.165
"""Above the fingertips, along the gripper's axis."""
SHELL, JOINT, CAP = (0.95, 0.96, 0.98, 1), (0.17, 0.19, 0.23, 1), (0.55, 0.7, 0.82, 1)
UP = np.array([0, 0, 1.0])
_ALONG_X, _ALONG_Y, _ALONG_Z = (1, 0, 1, 0), (1, 1, 0, 0), (1, 0, 0, 0)
CYLINDERS: dict[str, list[tuple[float, float, tuple, tuple, tuple]]] = {
    "arm base": [
        (0.052, 0.005, (0, 0, -0.08), _ALONG_Z, JOINT),
        (0.038, 0.032, (0, 0, -0.045), _ALONG_Z, SHELL),
    ],
    "arm shoulder": [
        (0.034, 0.038, (0, 0, 0), _ALONG_Y, JOINT),
        (0.026, 0.041, (0, 0, 0), _ALONG_Y, CAP),
    ],
    "arm upper": [(0.023, LINK / 2, (0, 0, 0), _ALONG_X, SHELL)],
    "arm elbow": [
        (0.028, 0.031, (0, 0, 0), _ALONG_Y, JOINT),
        (0.021, 0.034, (0, 0, 0), _ALONG_Y, CAP),
    ],
    "arm fore": [(0.017, LINK / 2, (0, 0, 0), _ALONG_X, SHELL)],
    "arm wrist": [
        (0.023, 0.025, (0, 0, 0), _ALONG_Y, JOINT),
        (0.017, 0.028, (0, 0, 0), _ALONG_Y, CAP),
    ],
    "arm flange": [(0.02, 0.019, (0, 0, -0.03), _ALONG_Z, SHELL)],
}
"""Each body's radius, half length, position, orientation and colour. A link lies along its x."""


def add_arm(spec: mujoco.MjSpec) -> None:
    for name, cylinders in CYLINDERS.items():
        body = spec.worldbody.add_body(name=name, mocap=True, pos=SHOULDER)
        for radius, half, position, quat, colour in cylinders:
            body.add_geom(
                spec.find_default("look"),
                type=mujoco.mjtGeom.mjGEOM_CYLINDER,
                size=[radius, half, 0],
                pos=position,
                quat=quat,
                rgba=colour,
                density=1,  # MuJoCo refuses a body of several geoms and no mass.
            )


def elbow_for(wrist: np.ndarray) -> np.ndarray:
    """The elbow-up solution for two links of equal length."""
    reach = wrist - SHOULDER
    outwards = UP * (reach @ reach) - reach * reach[2]
    bend = np.sqrt(max(LINK**2 - reach @ reach / 4, 0))
    return SHOULDER + reach / 2 + bend * outwards / (np.linalg.norm(outwards) + 1e-12)


def pose_arm(model: mujoco.MjModel, data: mujoco.MjData) -> None:
    hand = data.body("gripper")
    wrist = hand.xpos + WRIST_HEIGHT * hand.xmat[2::3]
    elbow = elbow_for(wrist)
    heading = np.arctan2(wrist[1] - SHOULDER[1], wrist[0] - SHOULDER[0])

    def put(name: str, position: np.ndarray, quat: np.ndarray) -> None:
        (index,) = model.body(name).mocapid
        data.mocap_pos[index], data.mocap_quat[index] = position, quat

    for name, joint in (("arm shoulder", SHOULDER), ("arm elbow", elbow), ("arm wrist", wrist)):
        put(name, joint, _quaternion(heading, 0))
    for name, start, end in (("arm upper", SHOULDER, elbow), ("arm fore", elbow, wrist)):
        x, y, z = end - start
        pitch = np.arctan2(-z, x * np.cos(heading) + y * np.sin(heading))
        put(name, (start + end) / 2, _quaternion(heading, pitch))
        model.geom_size[model.body(name).geomadr, 1] = np.linalg.norm(end - start) / 2
    put("arm flange", wrist, hand.xquat)
    mujoco.mj_kinematics(model, data)


def _quaternion(heading: float, pitch: float) -> np.ndarray:
    """A turn about z, then one about the turned y."""
    quat = np.empty(4)
    mujoco.mju_euler2Quat(quat, np.array([heading, pitch, 0]), "zyx")
    return quat
