"""Refuses the overrides that would not change what a trained policy does.

As in a recipe, one that only switches something off passes.
"""

from collections.abc import Iterable, Iterator, Sequence

from composer.envs.catalogue import rollout_environment
from composer.policy.spec import Spec
from composer.recipe.effects import Rule, acting_rules, rollout_rule
from composer.recipe.layers import Setting
from composer.recipe.origins import matches
from composer.recipe.schema import Reevaluation
from composer.system.errors import InputError


def unread(keys: str, reason: str, remedy: str = "Leave it out") -> Rule:
    """The rule for keys that one way of running a policy never reads."""
    return Rule(True, keys, "", reason, remedy)


IN_PROCESS = [
    unread("evaluation.candidates", "nothing is evaluated", "Use composer.load's own `candidates`"),
    unread("evaluation data", "nothing is evaluated"),
]
DEPLOYED = [
    unread("evaluation data", "nothing is evaluated"),
    unread(
        "execution.delay",
        "the robot's own program decides when to ask for a chunk",
        "Leave it out. A request to the server can state its 'delay'",
    ),
]
EXPORTED = [
    *DEPLOYED,
    unread("execution.ensemble", "the graph gives each chunk as it is", "Serve the policy instead"),
]
EXPLAINED = [
    unread(
        "evaluation.episodes evaluation.workers evaluation.pictures evaluation.recorded",
        "only one episode is played",
    ),
    unread("evaluation.drop_targets", "no true masks are used here", "Use --drop-slot"),
]


def require_effect_after_training(
    overrides: Sequence[Setting], spec: Spec, settings: Reevaluation, more: Iterable[Rule]
) -> None:
    for rule in (*more, *_rules(spec, settings)):
        for setting in overrides:
            if rule.applies and setting.value and matches(setting, rule.keys):
                raise InputError(f"{setting.place}: {'.'.join(setting.key)}: {rule.refusal}")


def _rules(spec: Spec, settings: Reevaluation) -> Iterator[Rule]:
    yield from acting_rules(settings, list(spec.cameras))
    environment = rollout_environment(spec.simulator, settings.evaluation)
    yield rollout_rule(settings.evaluation, environment is not None)
    yield Rule(
        settings.execution.ensemble is not None and settings.execution.execute > 1,
        "execution.execute",
        "execution.ensemble",
        "ensembling decides at every step",
        "Leave it out, or set execution.ensemble=null",
    )
    yield Rule(
        spec.envelope is None,
        "execution.margin execution.state_tolerance execution.check_cameras "
        "execution.check_instruction",
        "",
        "this policy was saved without limits",
        "To add them, repeat its composer.fit command with --reuse RUN",
    )
