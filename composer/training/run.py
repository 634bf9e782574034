"""A whole run: data, stages, the saved policy and its evaluation."""

import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from composer.data.cache import FrameCache
from composer.data.dataset import Dataset
from composer.data.mirror import Mirrored
from composer.data.splits import cameras_of
from composer.diagnosis.digest import read_digest, write_digest
from composer.diagnosis.digesting import make_digest
from composer.evaluation.results import evaluate, publish
from composer.parts import at_most, build_encoder
from composer.policy.config import run_name
from composer.policy.model import Policy
from composer.policy.weights import save_policy
from composer.recipe.loader import to_yaml
from composer.recipe.schema import Recipe, Reevaluation
from composer.recipe.sources import Sources
from composer.runtime.agent import Agent
from composer.system import limits
from composer.system.atomic import remove_whole, write_whole
from composer.system.console import console
from composer.system.devices import device_named
from composer.system.errors import InputError
from composer.training.advice import advise
from composer.training.best_checkpoint import choose_checkpoint
from composer.training.checkpoints import copy_checkpoint, reward_checkpoint
from composer.training.distributed import DistributedContext
from composer.training.envelope import fit_envelope, widen_envelope
from composer.training.fitting import Fitter
from composer.training.frozen import Sentences
from composer.training.new_policy import new_policy, spec_of, with_relative_actions
from composer.training.rewards.learning import RewardLearning
from composer.training.setup import Setup, training_data
from composer.training.statistics import fit_magnifier
from composer.training.trainer import Training
from composer.training.warm_start import warm_start
from perception.clip import Clip, pretrained_clip
from perception.hub import require_model
from perception.text import TextEncoder


def run(
    setup: Setup,
    out: Path,
    started: float,
    context: DistributedContext,
    store: Path | None = None,
    reuse: Path | None = None,
) -> None:
    """Writes nothing to `out` until the data and the pretrained models have proved usable.

    `store` is a folder of finished stages to share with other runs, and `reuse` an earlier run.
    """
    if setup.recipe.only_improves:
        _improve(setup, out, started, store or out / "checkpoints")
        return
    recipe, sources = setup.recipe, setup.sources
    device = device_named(recipe.hardware.device)
    start = warm_start(recipe)
    text, clip = (start.text, None) if start else _load_pretrained(recipe, sources, setup.cameras)
    _require_teachers(recipe, sources, setup.cameras)
    dataset = setup.dataset()
    part = training_data(recipe.data, dataset)
    shown = Mirrored(part, recipe.augmentation) if recipe.augmentation.mirror else part
    frames = FrameCache(shown, cameras_of(recipe.data, dataset), recipe.data)
    spec = spec_of(recipe, part, frames, text)
    if start:
        policy = start.continued(recipe, start.spec(spec), frames)
    else:
        recipe = with_relative_actions(recipe, spec, frames)
        assert clip
        policy = new_policy(recipe, spec, clip)
    del clip
    text.make_room_for(sorted(set(frames.instructions)))
    sentences = Sentences(text.to(device), frames.instructions, recipe.augmentation.rewordings)
    if len(set(context.all_gather(frames.key))) > 1:
        raise InputError("The machines see different data. Give them all the same copy.")
    checkpoints = store or out / "checkpoints"
    training = Training(recipe, policy, frames, sentences, out, checkpoints, device, context)
    training.init_key = start.key if start else ""

    def begin() -> None:
        if setup.environment and recipe.evaluation.episodes:
            setup.environment.check_policy(policy.spec, recipe.evaluation)
        if store is None:
            training.require_same_data()
        borrowed = training.reusable(reuse) if reuse else {}
        out.mkdir(parents=True, exist_ok=True)
        write_whole(out / "recipe.yaml", to_yaml(setup.recipe))
        checkpoints.mkdir(exist_ok=True)
        for source, target in borrowed.items():
            copy_checkpoint(source, target)

    context.on_rank_zero(begin)
    if not all(context.all_gather((out / "recipe.yaml").exists())):
        raise InputError(f"Not every machine sees '{out}'. Put --out on a disk that they share.")
    episodes = f"{len(frames.episodes)} episodes" + " with the mirrored" * (shown is not part)
    where = f"in {context.size} processes, " * (context.size > 1) + f"on the {device.type.upper()}"
    console.print(f"Training on {episodes}, {len(frames)} frames, {where}.")
    console.print(f"Curves: tensorboard --logdir {shlex.quote(str(out / 'curves'))}")
    histories = training.fit()
    if not context.is_rank_zero:
        return
    if recipe.execution.magnify != 1:
        fit_magnifier(policy, frames)
    fit_envelope(policy, frames, sentences, text)
    if start:
        widen_envelope(policy, start.policy)
    choice = None
    if recipe.reward_stage:
        fitter, checkpoint = Fitter(recipe, out, device, context), training.reward_checkpoint
        learning = RewardLearning(fitter, text, checkpoint, setup.environment)
        policy, rewarded, choice = learning.improved(policy)
        histories |= rewarded
    elif setup.environment:
        choice = choose_checkpoint(training, Agent(policy, text, device.type), setup.environment)
    training_seconds = round(time.monotonic() - started)
    if store is None:
        for slots in checkpoints.glob("slots-*.npy"):
            slots.unlink()
    warnings = advise(policy, frames, sentences, histories)
    agent = _saved(policy, text, recipe, out)
    write_digest(make_digest(agent, frames), out)
    facts = {"training_seconds": training_seconds, "checkpoint": choice, "training": histories}
    _report(agent, recipe, dataset, out, started, warnings, facts)


def _improve(setup: Setup, out: Path, started: float, checkpoints: Path) -> None:
    """A run without demonstrations. All that they decided stays as the policy has it."""
    recipe, start = setup.recipe, warm_start(setup.recipe)
    assert start and recipe.init
    if setup.environment:
        setup.environment.check_policy(start.policy.spec, recipe.evaluation)
    digest = read_digest(Path(recipe.init), start.policy.spec)
    checkpoints.mkdir(parents=True, exist_ok=True)
    out.mkdir(parents=True, exist_ok=True)
    write_whole(out / "recipe.yaml", to_yaml(recipe))
    console.print(f"Curves: tensorboard --logdir {shlex.quote(str(out / 'curves'))}")
    data = setup.named_data
    key = start.key + ("".join(data.versions().values()) if data else "")
    fitter = Fitter(recipe, out, device_named(recipe.hardware.device), DistributedContext())
    checkpoint = reward_checkpoint(recipe, checkpoints, key)
    learning = RewardLearning(fitter, start.text, checkpoint, setup.environment, setup.tries)
    policy, histories, choice = learning.improved(start.policy)
    seconds = round(time.monotonic() - started)
    agent = _saved(policy, start.text, recipe, out)
    if digest:
        write_digest(digest, out)
    facts = {"training_seconds": seconds, "checkpoint": choice, "training": histories}
    _report(agent, recipe, data, out, started, [], facts)


def _saved(policy: Policy, text: TextEncoder, recipe: Recipe, out: Path) -> Agent:
    remove_whole(saved := out / "policy")  # It is there if the run was stopped while it evaluated.
    save_policy(policy, text, saved)
    policy.run_name = run_name(out)
    return Agent(
        policy, text, device_named(recipe.hardware.device).type, recipe.evaluation.candidates
    )


def _report(
    agent: Agent,
    recipe: Recipe,
    dataset: Dataset | None,
    out: Path,
    started: float,
    warnings: list[str],
    facts: dict[str, Any],
) -> None:
    """Evaluates the policy, and publishes that with the `facts` of its training."""
    results = evaluate(agent, out, Reevaluation.of(recipe), dataset, out)
    results["seeds"]["training"] = recipe.seed
    seconds = round(time.monotonic() - started)
    results |= {"warnings": warnings + results.get("warnings", []), "seconds": seconds}
    publish(results | facts, out)
    console.print(f"Policy   {out / 'policy'}    composer.load({str(out)!r})")
    console.print(f"Finished in {seconds / 60:.1f} minutes.")


def _load_pretrained(
    recipe: Recipe, sources: Sources, cameras: Sequence[str]
) -> tuple[TextEncoder, Clip]:
    """Tries all that depends on a pretrained model, so that a wrong name shows at the start."""
    with _blaming(sources, "text"):
        clip = pretrained_clip(recipe.text.clip, recipe.text.clip_weights)
        reads = recipe.text.sentence == "clip"
        text = TextEncoder.pretrained(recipe.text.words, clip if reads else None)
    if recipe.uses_encoder(cameras):
        with _blaming(sources, "encoder"), at_most(limits.WEIGHTS):
            build_encoder(recipe.model, None)(torch.zeros(1, 32, 32, 3, dtype=torch.uint8))
    return text, clip


def _require_teachers(recipe: Recipe, sources: Sources, cameras: Sequence[str]) -> None:
    if recipe.slot_cameras(cameras):
        for teacher in recipe.world.pretrained:
            with _blaming(sources, f"world.{teacher}"):
                require_model(getattr(recipe.world, teacher))


@contextmanager
def _blaming(sources: Sources, key: str) -> Iterator[None]:
    try:
        yield
    except (AssertionError, IndexError, OSError, RuntimeError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise sources.error(
            key, f"{reason}. Check this setting; a model's first use needs the network."
        ) from error
