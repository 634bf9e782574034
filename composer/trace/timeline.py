"""A trace in a few lines of text."""

from collections import Counter
from itertools import groupby

from composer.runtime.planner import Step
from composer.trace.recorded import CAVEAT, errors_in_words
from composer.trace.slots import choice_in_words
from composer.trace.trace import Moment, Trace


def timeline(title: str, trace: Trace) -> str:
    """One line for each stretch of steps with the same instruction, skill and slots."""
    rate = f" at {trace.fps:g} a second" if trace.fps else ""
    lines, said = [f"{title}: {trace.outcome}, {len(trace.moments)} steps{rate}"], ""
    if trace.is_recorded:
        lines += [f"  {text}" for text in (CAVEAT, errors_in_words(trace)) if text]
    width, start = max(map(len, trace.agent.skills)), 0

    def summary(moment: Moment) -> tuple[str, str, bool, str, str]:
        observation, step, intervention, *_ = moment
        chosen = choice_in_words(step, trace.agent.policy.vision.slot_cameras)
        forced = intervention.force_skill is not None
        return observation["instruction"], step.skill, forced, chosen, step.held

    for (instruction, skill, forced, chosen, held), stretch in groupby(trace.moments, summary):
        steps = [moment.step for moment in stretch]
        if instruction != said:
            lines.append(f'  "{(said := instruction)}"')
        mean = sum(step.skill_probs[skill] for step in steps) / len(steps)
        chance = "forced" if forced else f"{mean:.0%}"
        span = f"{start}-{start + len(steps) - 1}"
        notes = [chosen, held and f"held still: {held}", _limits(steps, trace.action_names)]
        lines.append(
            f"  {span:>7}  {skill:<{width}}  {chance:>6}  {'  '.join(filter(None, notes))}"
        )
        start += len(steps)
    return "\n".join(lines)


def _limits(steps: list[Step], names: list[str]) -> str:
    """Such as "limited: elbow (3 of 8 steps)". Empty if no limit acted."""
    counts = Counter(column for step in steps for column in step.limited)
    listed = [f"{names[c]} ({count} of {len(steps)} steps)" for c, count in sorted(counts.items())]
    return f"limited: {', '.join(listed)}" if listed else ""
