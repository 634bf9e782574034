"""A trace in a few lines of text."""

from itertools import groupby

from composer.trace.slots import choice_in_words
from composer.trace.trace import Moment, Trace


def timeline(title: str, trace: Trace) -> str:
    """One line for each stretch of steps with the same instruction, skill and slots."""
    lines, said = [f"{title}: {trace.outcome}, {len(trace.moments)} steps"], ""
    width = max(map(len, trace.agent.skills))
    start = 0
    for (instruction, skill, forced, chosen), stretch in groupby(trace.moments, _summary):
        chances = [moment.step.skill_probs[skill] for moment in stretch]
        if instruction != said:
            lines.append(f'  "{(said := instruction)}"')
        chance = "forced" if forced else f"{sum(chances) / len(chances):.0%}"
        span = f"{start}-{start + len(chances) - 1}"
        lines.append(f"  {span:>7}  {skill:<{width}}  {chance:>6}  {chosen}")
        start += len(chances)
    return "\n".join(lines)


def _summary(moment: Moment) -> tuple[str, str, bool, str]:
    observation, step, intervention, *_ = moment
    forced = intervention.force_skill is not None
    return observation["instruction"], step.skill, forced, choice_in_words(step)
