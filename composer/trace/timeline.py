"""A trace in a few lines of text."""

from itertools import groupby

from composer.trace.trace import Trace


def timeline(title: str, trace: Trace) -> str:
    """One line for each stretch of steps with the same instruction, skill and slots."""
    lines, said = [f"{title}: {trace.outcome}, {len(trace.moments)} steps"], ""
    width = max(map(len, trace.agent.skills))
    stretches = groupby(
        trace.lines(), lambda s: (s["instruction"], s["skill"], s["forced"], s["slots"])
    )
    for (instruction, skill, forced, slots), stretch in stretches:
        steps = list(stretch)
        if instruction != said:
            lines.append(f'  "{(said := instruction)}"')
        chance = sum(step["skill_probs"][skill] for step in steps) / len(steps)
        span = f"{steps[0]['step']}-{steps[-1]['step']}"
        chosen = f"slots {', '.join(map(str, slots)) or 'none'}" if trace.agent.slot_count else ""
        lines.append(
            f"  {span:>7}  {skill:<{width}}  {'forced' if forced else f'{chance:.0%}':>6}  {chosen}"
        )
    return "\n".join(lines)
