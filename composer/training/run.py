"""A whole run: data, stages, the saved policy and its evaluation."""

import shlex
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from composer import limits
from composer.atomic import sweep, write_whole
from composer.checkpoint import save_policy
from composer.console import console
from composer.data.cache import FrameCache
from composer.data.dataset import Dataset
from composer.data.mirror import Mirrored
from composer.devices import device_named
from composer.envs.catalogue import LIBERO, MAPPED, at_hand
from composer.errors import InputError
from composer.evaluation.episodes import try_simulator
from composer.evaluation.publishing import publish
from composer.evaluation.results import evaluate
from composer.folders import UNFINISHED
from composer.packing import round_large_layers
from composer.parts import at_most, build_encoder
from composer.policy import Policy
from composer.recipe.data import cameras_of, named_or_recorded, training_part
from composer.recipe.loader import to_yaml
from composer.recipe.schema import Recipe, Reevaluation
from composer.recipe.sources import Sources
from composer.runtime import Agent
from composer.spec import Spec
from composer.training.advice import advise
from composer.training.checkpoints import copy_checkpoint
from composer.training.choice import choose_checkpoint
from composer.training.frozen import Sentences
from composer.training.reuse import reusable
from composer.training.team import Team
from composer.training.trainer import Training
from perception.hub import require_model
from perception.names import candidate_names
from perception.text import TextEncoder, TextTooLongError


def run(
    recipe: Recipe,
    sources: Sources,
    named: Dataset | None,
    out: Path,
    started: float,
    team: Team,
    store: Path | None = None,
    reuse: Path | None = None,
) -> None:
    """Writes nothing to `out` until the data and the pretrained models have proved usable.

    `store` is a folder of finished stages to share with other runs, and `reuse` an earlier run.
    """
    device = device_named(recipe.hardware.device)
    text = _load_pretrained(recipe, sources)
    dataset = named_or_recorded(recipe.data, named)
    part = training_part(recipe.data, dataset)
    shown = Mirrored(part, recipe.augmentation) if recipe.augmentation.mirror else part
    frames = FrameCache(shown, cameras_of(recipe.data, dataset), recipe.data)
    policy = _build_policy(recipe, part, frames, text)
    try:
        sentences = Sentences(text.to(device), frames.instructions, recipe.augmentation.rewordings)
    except TextTooLongError as error:
        raise sources.error("data.root", error) from error
    simulator = at_hand(dataset.simulator, recipe.evaluation)
    if len(set(team.gathered(frames.key))) > 1:
        raise InputError("The machines see different data. Give them all the same copy.")
    checkpoints = store or out / "checkpoints"
    training = Training(recipe, policy, frames, sentences, out, checkpoints, device, team)

    def begin() -> None:
        if simulator in (MAPPED, LIBERO) and recipe.evaluation.episodes:
            try_simulator(policy.spec, recipe.evaluation)
        if store is None:
            training.require_same_data()
        borrowed = reusable(training, reuse) if reuse else {}
        out.mkdir(parents=True, exist_ok=True)
        write_whole(out / "recipe.yaml", to_yaml(recipe))
        checkpoints.mkdir(exist_ok=True)
        for source, target in borrowed.items():
            copy_checkpoint(source, target)

    team.by_leader(begin)
    if not all(team.gathered((out / "recipe.yaml").exists())):
        raise InputError(f"Not every machine sees '{out}'. Put --out on a disk that they share.")
    episodes = f"{len(frames.episodes)} episodes" + " with the mirrored" * (shown is not part)
    where = f"in {team.size} processes, " * (team.size > 1) + f"on the {device.type.upper()}"
    console.print(f"Training on {episodes}, {len(frames)} frames, {where}.")
    console.print(f"Curves: tensorboard --logdir {shlex.quote(str(out / 'curves'))}")
    histories = training.fit()
    if not team.leads:
        return
    choice = choose_checkpoint(training, Agent(policy, text, device.type))
    training_seconds = round(time.monotonic() - started)
    if store is None:
        for slots in checkpoints.glob("slots-*.npy"):
            slots.unlink()
    warnings = advise(policy, frames, sentences, histories)
    if (saved := out / "policy").exists():  # The run was stopped while it evaluated.
        saved.rename(tempfile.mkdtemp(UNFINISHED, ".policy.", out))
    sweep(saved)
    round_large_layers(policy)
    save_policy(policy, text, saved)

    agent = Agent(policy, text, device.type, recipe.evaluation.candidates)
    settings = Reevaluation(**{name: getattr(recipe, name) for name in Reevaluation.model_fields})
    results = evaluate(agent, out, settings, dataset, out)
    results["seeds"]["training"] = recipe.seed
    seconds = round(time.monotonic() - started)
    warnings += results.get("warnings", [])
    results |= {"warnings": warnings, "seconds": seconds, "training_seconds": training_seconds}
    publish(results | {"checkpoint": choice, "training": histories}, out)
    console.print(f"Policy   {out / 'policy'}    composer.load({str(out)!r})")
    console.print(f"Finished in {seconds / 60:.1f} minutes.")


def _load_pretrained(recipe: Recipe, sources: Sources) -> TextEncoder:
    """Tries all that depends on a pretrained model, so that a wrong name shows at the start."""
    with _blaming(sources, "text"):
        text = TextEncoder(recipe.text.clip, recipe.text.clip_weights, recipe.text.words)
    with _blaming(sources, "encoder"):
        build_encoder(recipe.model, None)(torch.zeros(1, 32, 32, 3, dtype=torch.uint8))
    if recipe.world.kind == "distilled" and recipe.selector.kind != "global":
        for teacher in ("detector", "segmenter", "describer"):
            with _blaming(sources, f"world.{teacher}"):
                require_model(getattr(recipe.world, teacher))
    with _blaming(sources, "evaluation.instruction"):
        text.sentences([recipe.evaluation.instruction or ""])
    return text


@contextmanager
def _blaming(sources: Sources, key: str) -> Iterator[None]:
    try:
        yield
    except (AssertionError, IndexError, OSError, RuntimeError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise sources.error(
            key, f"{reason}. Check this setting; a model's first use needs the network."
        ) from error


def _build_policy(
    recipe: Recipe, dataset: Dataset, frames: FrameCache, text: TextEncoder
) -> Policy:
    frame, listed = dataset.example(), getattr(recipe.world, "names", None)
    spec = Spec(
        cameras={camera: shape[:2] for camera, shape in frames.image_shapes.items()},
        recorded={camera: frame["images"][camera].shape[:2] for camera in frames.image_shapes},
        hold=dataset.hold,
        state=len(frame["state"]),
        action=len(frame["action"]),
        history=recipe.execution.history,
        angles=dataset.angles,
        switches=dataset.switches,
        action_limit=dataset.action_limit,
        skills=recipe.skill_names,
        names=[] if listed is None else candidate_names(frames.instructions, listed),
        sentence_width=text.sentence_width,
        word_width=text.word_width,
        has_language=any(frames.instructions),
        can_plan=recipe.can_plan,
        simulator=dataset.simulator,
        simulator_options=dict(dataset.simulator_options),
        data=f"{dataset.description}, from {dataset.root}",
    )
    torch.manual_seed(recipe.seed)
    with at_most(limits.WEIGHTS):
        policy = Policy(recipe.model, spec)
    described = recipe.router.skills
    names = [skill.name for skill in described] if isinstance(described, list) else spec.skills
    prompts = [
        [template.replace("{skill}", skill) for template in recipe.router.templates]
        for skill in names
    ]
    policy.router.set_prompts(torch.stack([text.sentences(sentences) for sentences in prompts]))
    return policy
