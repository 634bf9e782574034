"""Finds and names the skills of `router.skills=auto`, and says what it found."""

import numpy as np

from composer.data.cache import FrameCache
from composer.data.column_names import SPEED, gripper_in, short_names, side_of, words
from composer.policy.motions import motions_of
from composer.policy.spec import Spec
from composer.policy.vocabulary import MovingColumn, Vocabulary
from composer.recipe.data import Data
from composer.recipe.schema import Recipe
from composer.system.console import console
from composer.system.errors import InputError
from composer.training.action_kinds import how_to_hold
from composer.training.column_skills import column_skills
from composer.training.grippers import find_grippers
from composer.training.hand_skills import hand_skills
from composer.training.robot_file import read_arms
from composer.training.robot_joints import driven_arms
from composer.training.sampled_motions import Named, Sample, per_pace, sample_of
from skills.motions import NO_SKILL

Found = tuple[Vocabulary, Named, list[str]]
"""A vocabulary without directions, the skills, and sentences on how they were found."""


def with_found_skills(spec: Spec, recipe: Recipe, frames: FrameCache) -> Spec:
    """The spec with its skills' names and meanings. If nothing moves, it stays as it is."""
    sample, data = sample_of(frames, spec, recipe.execution.execute), recipe.data
    vocabulary = Vocabulary(columns=_moving_columns(spec, frames))
    find = _from_kinematics if data.robot else _from_columns
    vocabulary, skills, notes = find(spec, data, sample, vocabulary)
    if not skills:
        console.print("No column of the action moves, so the skills are numbered.")
        return spec
    vocabulary = vocabulary.model_copy(update={"directions": tuple(skills.values())})
    _announce(list(skills), vocabulary, sample, notes)
    return spec.model_copy(update={"skills": list(skills), "vocabulary": vocabulary})


def _from_kinematics(spec: Spec, data: Data, sample: Sample, bare: Vocabulary) -> Found:
    motion = sample.motion(bare)
    try:
        described, arms, account = driven_arms(read_arms(str(data.robot)), spec, sample, motion)
    except InputError as error:
        raise InputError(f"data.robot: {error}") from None
    vocabulary = bare.model_copy(update={"arms": arms})
    sides = [side_of(arm.joints[-1].name) for arm in described]
    skills = hand_skills(arms, sides, sample.motion(vocabulary))
    driving = {joint.action_column for arm in arms for joint in arm.joints if joint.gain}
    spare = {*np.flatnonzero(~sample.is_noise(bare)).tolist()} - driving
    grippers = find_grippers(spec, sample, per_pace(motion), spare, data.gripper_opens)
    for gripper in grippers:
        skills[f"open the {gripper.name}"] = gripper.opens
        skills[f"close the {gripper.name}"] = gripper.closes
    origin = f"The skills follow from the kinematics of {data.robot}. {account}"
    return vocabulary, skills, [origin, *(gripper.account for gripper in grippers)]


def _from_columns(spec: Spec, data: Data, sample: Sample, bare: Vocabulary) -> Found:
    motion, gripping = sample.motion(bare), Named()
    scales, grasps = per_pace(motion), np.zeros(len(motion))
    two_way = [c for c, v in enumerate(sample.chunks.actions[:, 0].T) if len(v.unique()) == 2]
    grippers = find_grippers(spec, sample, scales, two_way, data.gripper_opens)
    for name, opens, closes, _ in grippers:
        gripping |= {f"{name} opens": opens, f"{name} closes": closes}
        grasps = np.maximum(grasps, np.abs(sum(w * motion[:, c] for c, w in opens.weights)))
        scales[[column for column, _ in opens.weights]] = 0
    if (steady := scales * ~sample.is_noise(bare)).any():
        scales = steady
    skills = column_skills(motion, scales, short_names(spec.action_names, spec.action), grasps)
    origin = "The skills are named from the columns. For the hand's motions, set data.robot."
    return bare, skills | gripping, [origin, *(gripper.account for gripper in grippers)]


def _moving_columns(spec: Spec, frames: FrameCache) -> tuple[MovingColumn, ...]:
    actions, columns = frames.action[frames.typical_rows()], []
    names = spec.action_names or [""] * spec.action
    for column, (name, hold) in enumerate(zip(names, how_to_hold(frames, spec), strict=True)):
        # A gripper's force may rest at 0 as a speed does, but it is a setting.
        if hold.get("is_velocity") and (words(name) & SPEED or not gripper_in(name)):
            columns.append(MovingColumn(is_speed=True))
        elif period := spec.action_periods.get(column):
            columns.append(MovingColumn(period=period))
        else:
            values = actions[:, column]
            columns.append(MovingColumn(low=float(values.min()), high=float(values.max())))
    return tuple(columns)


def _announce(names: list[str], vocabulary: Vocabulary, sample: Sample, notes: list[str]) -> None:
    skill = motions_of(vocabulary).label(sample.chunks).skill.numpy()
    console.print("Skills, each with its share of the demonstrations:")
    for n, name in enumerate(names):
        console.print(f"  {np.mean(skill == n):6.1%}  {name}")
    console.print(f"  {np.mean(skill == NO_SKILL):6.1%}  (standing still, which is no skill)")
    speeds = [c for c, column in enumerate(vocabulary.columns) if column.is_speed]
    kinds = f"Columns {speeds} of the action are speeds." if speeds else "The actions are targets."
    console.print("\n".join([kinds, *notes]))
