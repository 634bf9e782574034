"""Whether found skills agree with the motion and can be forced, on a simulated SO-101.

python benchmarks/found_skills.py so101_new_calib.xml FOLDER NAME [key=value ...]

The MJCF is that of github.com/TheRobotStudio/SO-ARM100. The arm grasps at one of three places and
lets go at another, as the instruction says. There is no camera and no object. The demonstrations
are joint targets in degrees at 30 Hz, with an idle start, pauses, tremor and overlapping strokes of
uneven speed. They are written to FOLDER/data once, and the `lerobot` recipe trains FOLDER/NAME.
After the evaluation, it prints how far each forced skill really moves the tip and the joints.
"""

import json
import sys
from functools import cache
from itertools import permutations
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.optimize import least_squares
from scipy.signal import lfilter

import composer
from composer import fit

import mujoco  # isort: skip (composer picks its renderer first)

FPS, EPISODES, NEAR, OPEN = 30, 60, 0.025, 25
PLACES = {"left": (0.2, 0.13, 40), "middle": (0.28, 0, 0), "right": (0.17, -0.12, -40)}
"""Each has x and y in metres, and the wrist's roll in degrees."""
TASKS = list(permutations(PLACES, 2))
LOW, HIGH, REST = 0.02, 0.12, np.array([0, -70, 60, 60, 0, 3])


class Arm(gymnasium.Env):
    action_space = gymnasium.spaces.Box(-180, 180, (6,))
    observation_space = gymnasium.spaces.Dict()

    def __init__(self) -> None:
        self.model, self.data = robot(), mujoco.MjData(robot())

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self.task, self.done = TASKS[(seed or 0) % len(TASKS)], 0
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos = np.radians(REST + self.np_random.uniform(-1, 1, 6) * [20, 8, 8, 8, 15, 2])
        mujoco.mj_forward(self.model, self.data)
        return self.seen(), {}

    def step(self, action: np.ndarray) -> tuple[dict, float, bool, bool, dict]:
        was_open = self.seen()["state"][5] > OPEN
        self.data.ctrl = np.radians(action)
        mujoco.mj_step(self.model, self.data, 10)
        is_open = self.seen()["state"][5] > OPEN
        if self.done < 2 and is_open != was_open and is_open == self.done:
            self.done += np.linalg.norm(self.tip - [*PLACES[self.task[self.done]][:2], LOW]) < NEAR
        return (
            self.seen(),
            0,
            False,
            False,
            {"success": self.done == 2 and self.tip[2] > HIGH - NEAR},
        )

    @property
    def tip(self) -> np.ndarray:
        return self.data.site("gripperframe").xpos.copy()

    def seen(self) -> dict[str, Any]:
        said = "carry it from the {} to the {}".format(*self.task)
        return {"images": {}, "state": np.degrees(self.data.qpos), "instruction": said}


@cache
def robot() -> mujoco.MjModel:
    model = mujoco.MjModel.from_xml_path(sys.argv[1])
    model.opt.timestep = 1 / FPS / 10
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    return model


def pose(place: str, height: float, opening: float, rng: np.random.Generator) -> np.ndarray:
    (x, y, roll), data = PLACES[place], mujoco.MjData(robot())
    point = rng.normal([x, y, height], 0.004 if height == LOW else 0.012)

    def misses(joints: np.ndarray) -> np.ndarray:
        data.qpos[:5] = *joints, np.radians(roll)
        mujoco.mj_kinematics(robot(), data)
        return np.append(data.site("gripperframe").xpos - point, 0.01 * (joints[1:].sum() - 1.3))

    return np.array([*np.degrees(least_squares(misses, [0, 0, 0, 1]).x), roll, opening])


def targets(arm: Arm) -> np.ndarray:
    """Each stroke has its goal, its seconds, and the share of them after which the next begins."""
    rng, (source, goal) = arm.np_random, arm.task
    at = first = arm.seen()["state"]
    wide, shut = rng.uniform(40, 50), np.array([0, 0, 0, 0, 0, rng.uniform(32, 40)])
    grasp, release = pose(source, LOW, wide, rng), pose(goal, LOW, wide, rng)
    strokes = [(pose(source, HIGH, wide, rng), 1.4, 0.85), (grasp, 0.9, 1), (grasp - shut, 0.5, 1)]
    strokes += [(pose(source, HIGH, wide, rng) - shut, 0.8, 0.7)]
    strokes += [(pose(goal, HIGH, wide, rng) - shut, 1.3, 0.85), (release - shut, 0.8, 0.95)]
    strokes += [(release, 0.5, 1), (pose(goal, HIGH, wide, rng), 0.7, 1.4)]
    times, now, path = np.arange(20 * FPS)[:, None] / FPS, rng.uniform(0.3, 1), first
    for end, seconds, then in strokes:
        seconds *= rng.uniform(0.8, 1.3)
        t = ((times - now) / seconds).clip(0, 1) ** rng.uniform(0.8, 1.1, 6)
        path, at = path + (end - at) * t**3 * (10 - 15 * t + 6 * t**2), end
        now += seconds * then + (rng.random() < 0.15) * rng.uniform(0.2, 0.6)
    tremor = lfilter([0.1], [1, -0.9], rng.normal(0, 0.4, path.shape), axis=0)
    return (path + tremor)[: int(now * FPS)]


def record(root: Path) -> None:
    (root / "meta").mkdir(parents=True)
    arm, episodes, tasks = Arm(), [], {}
    for number in range(EPISODES):
        (seen, _), rows = arm.reset(seed=10**7 + number), []
        task = tasks.setdefault(seen["instruction"], len(tasks))
        for frame, action in enumerate(targets(arm)):
            row = {"observation.state": seen["state"].tolist(), "action": action.tolist()}
            row |= {"timestamp": frame / FPS, "frame_index": frame, "episode_index": number}
            rows.append(row | {"task_index": task})
            seen, *_ = arm.step(action)
        pq.write_table(pa.Table.from_pylist(rows), root / f"{number}.parquet")
        episodes.append({"episode_index": number, "length": len(rows)})
    column = {"dtype": "float32", "names": [f"{robot().joint(n).name}.pos" for n in range(6)]}
    info = {"codebase_version": "v2.1", "fps": FPS, "data_path": "{episode_index}.parquet"}
    info["features"] = {"observation.state": column, "action": column}
    listed = [{"task_index": n, "task": task} for task, n in tasks.items()]
    for name, lines in (
        ("info.json", [info]),
        ("episodes.jsonl", episodes),
        ("tasks.jsonl", listed),
    ):
        (root / "meta" / name).write_text("\n".join(map(json.dumps, lines)))


def really_moved(run: Path, skill: str) -> np.ndarray:
    """The tip's millimetres and the joints' degrees, after the skill is forced for 16 steps."""
    arm, policy, moves = Arm(), loaded(run), []
    for seed in range(12):
        seen, _ = arm.reset(seed=seed)
        policy.reset(seed)
        for _ in range(24 + 8 * seed):
            seen, *_ = arm.step(policy.act(seen).action)
        before = np.append(1000 * arm.tip, seen["state"])
        for _ in range(16):
            seen, *_ = arm.step(policy.act(seen, force_skill=skill).action)
        moves.append(np.append(1000 * arm.tip, seen["state"]) - before)
    return np.median(moves, 0)


loaded = cache(composer.load)
folder, name, overrides = Path(sys.argv[2]), sys.argv[3], sys.argv[4:]
if not (folder / "data").exists():
    record(folder / "data")
gymnasium.register("Carry-v0", Arm, disable_env_checker=True)
settings = [f"data.root={folder / 'data'}", "evaluation.env={id: Carry-v0, steps: 400}"]
settings += ["evaluation.pictures=0", *overrides]
fit.main(["lerobot", *settings, "--out", str(folder / name)])
skills = json.loads((folder / name / "results.json").read_bytes())["skills"]
if "forced" in skills:
    print({key: round(skills[key], 3) for key in ("decisions", "agreeing", "still", "agreement")})
    print(f"Forced from {skills['forced']['starts']} starts: {skills['forced']['mean']:.1%}")
    for skill, share in skills["forced"]["by_skill"].items():
        print(
            f"{share or 0:7.1%} {skill:<42}",
            *(f"{x:5.0f}" for x in really_moved(folder / name, skill)),
        )
