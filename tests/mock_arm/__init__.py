"""The arm of `arm.py` as a robot and as an environment for LeRobot, which this imports."""

import json
from dataclasses import dataclass
from pathlib import Path

import arm
import gymnasium
import numpy as np
from lerobot.envs import EnvConfig
from lerobot.robots import Robot, RobotConfig

JOINTS = ("shoulder.pos", "elbow.pos")
START, STEPS = (3.0, 2.0), 24


def moved(joints, targets):
    """The motors lag behind their targets."""
    return np.float32(joints) + (np.float32(targets) - np.float32(joints)) * np.float32(0.75)


@RobotConfig.register_subclass("mock_arm")
@dataclass
class MockArmConfig(RobotConfig):
    log: str = "sent.json"


class MockArm(Robot):
    """Its joints are listed in another order than in the data, and its camera has another name."""

    config_class, name = MockArmConfig, "mock_arm"
    is_connected, is_calibrated = False, True
    action_features = dict.fromkeys(JOINTS[::-1], float)
    observation_features = action_features | {"webcam": (36, 48, 3)}

    def __init__(self, config):
        super().__init__(config)
        self.config, self.joints, self.sent = config, np.float32(START), []

    def connect(self, calibrate=True):
        self.is_connected = True

    def calibrate(self):
        pass

    configure = calibrate

    def get_observation(self):
        angles = dict(zip(JOINTS, self.joints.tolist(), strict=True))
        return angles | {"webcam": arm.picture(self.joints)}

    def send_action(self, action):
        self.sent.append([action[joint] for joint in JOINTS])
        self.joints = moved(self.joints, self.sent[-1])
        return action

    def disconnect(self):
        self.is_connected = False
        Path(self.config.log).write_text(json.dumps(self.sent))


class ArmEnv(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012
    render_mode = "rgb_array"
    action_space = gymnasium.spaces.Box(-180, 180, (2,))
    camera = gymnasium.spaces.Dict(top=gymnasium.spaces.Box(0, 255, (36, 48, 3), np.uint8))
    observation_space = gymnasium.spaces.Dict(pixels=camera, agent_pos=action_space)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.joints = np.float32(START)
        return self.step(START)[0], {"is_success": False}

    def step(self, action):
        self.joints = moved(self.joints, action)
        seen = {"pixels": {"top": self.render()}, "agent_pos": self.joints}
        return seen, 0.0, False, False, {"is_success": False}

    def render(self):
        return arm.picture(self.joints)


@EnvConfig.register_subclass("mock_arm")
@dataclass
class ArmEnvConfig(EnvConfig):
    task: str = "Arm-v0"
    package_name = "mock_arm"

    def sim_settings(self):
        settings = super().sim_settings()
        settings["kwargs"]["instruction"] = arm.SAID[0]
        return settings


gymnasium.register("mock_arm/Arm-v0", ArmEnv, max_episode_steps=STEPS)
