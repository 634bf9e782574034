"""A training step's losses: of the world model, the selector, the router and the head."""

from collections.abc import Collection

import torch
import torch.nn.functional as F
from torch import Tensor

from composer.history import History
from composer.policy import Decision, Percept, Policy
from composer.training.batches import Batch
from perception.extractors.base import Frames
from perception.names import ROBOT
from perception.slots import CENTRE, Slots, is_present
from skills.choice import straight_through
from skills.hindsight import Candidates
from skills.lessons import Lesson, with_swaps
from skills.selector import Selection, TopK
from skills.vocabulary import label_chunks, settings_before

SHORTENED = 0.1
"""The share of samples whose history is cut, so that a policy can act with a shorter one."""


def world_losses(policy: Policy, batch: Batch, progress: float) -> dict[str, Tensor]:
    losses: dict[str, Tensor] = {}
    if (world := policy.world) and (pairs := batch.get("pairs")):
        frames = Frames(list(pairs["images"].values()), policy.state_scaling(pairs["state"]))
        losses = world.extractor.losses(frames, policy.encoder)
        losses["slots"] = torch.stack(
            [world.extractor.weights[n] * losses[n] for n in losses]
        ).sum()
    if world and (clip := batch.get("clip")):
        with torch.no_grad():
            slots = _slots(policy, clip["scene"]).unflatten(0, (len(clip["state"]), -1))
        state, actions = policy.state_scaling(clip["state"]), policy.action_scaling(clip["actions"])
        losses["forecast"], drawn = world.forecast_loss(
            slots, state, actions, clip["valid"], self_fed=min(1, 2 * progress)
        )
        if "next_images" in clip:
            losses |= world.extractor.forecast_losses(drawn, clip["next_images"])
    return losses


def policy_losses(
    policy: Policy, batch: Batch, wanted: Collection[str], progress: float
) -> tuple[dict[str, Tensor], tuple[Tensor, Tensor] | None]:
    """The losses, and the chosen skills beside their labels where there are any."""
    model, valid, percept = policy.model, batch["valid"], _percept(policy, batch)
    origin = policy.origin(batch["state"])
    actions = batch["actions"] - origin
    if (slots := percept.slots) is not None and policy.world:
        percept = percept._replace(slots=policy.world.jittered(slots))
    decision = policy(percept, batch["language"], progress=progress)

    condition, route, compared = decision.condition, decision.route, None
    losses = {"orthogonality": route.orthogonality()}
    if isinstance(policy.selector, TopK) and slots is not None:
        losses |= _selector_losses(policy, decision, slots, batch, wanted, progress)
    if isinstance(skills := model.router.skills, list):
        executed = slice(model.execution.execute)
        previous = settings_before(skills, batch["previous_action"], batch["state"]) - origin[:, 0]
        labels = label_chunks(skills, actions[:, executed], valid[:, executed], previous)
        losses["skill"], compared = F.cross_entropy(route.logits, labels), (route.index, labels)
        if "skill" in wanted:
            # The head is given the skill that its target shows, whatever the router chose.
            probs, lesson = route.logits.softmax(-1), Lesson(labels, actions, valid)
            taught, actions, valid = with_swaps(
                skills, lesson, probs.detach(), previous, model.router.swaps
            )
            gate = straight_through(taught, probs * (taught == labels)[:, None])
            condition = condition._replace(gate=gate)
    return policy.head.loss(condition, policy.chunk_scaling(actions), valid) | losses, compared


def _percept(policy: Policy, batch: Batch) -> Percept:
    """The batch as a running policy would have it, with decoys among its slots."""
    model, clips, known = policy.model, batch["images"], batch["known"]
    images = {camera: clip[:, 0] for camera, clip in clips.items()}
    percept, travel = Percept(images, batch["state"], batch["previous_action"]), None
    if world := policy.world:
        real, decoys = _slots(policy, batch["scene"]), getattr(model.selector, "decoys", 0)

        def change_since(scene: Tensor | Batch) -> Slots:
            return F.pad(world.tracker.velocity(real, _slots(policy, scene)), (0, 0, 0, decoys))

        percept = percept._replace(slots=world.with_decoys(real, decoys))
        if model.router.foresight:
            percept = percept._replace(velocity=change_since(batch["previous_scene"]))
        if batch["past_scenes"]:
            travel = torch.stack([change_since(s)[..., CENTRE] for s in batch["past_scenes"]], 1)
    if not (count := known.shape[1]):
        return percept
    kept = torch.rand(len(known), 1, device=known.device) * count / SHORTENED
    known = known & (torch.arange(1, count + 1, device=known.device) <= kept)
    earlier = {camera: clip[:, 1:] for camera, clip in clips.items()}
    return percept._replace(history=History(known, batch["past_state"], earlier, travel))


def _selector_losses(
    policy: Policy,
    decision: Decision,
    slots: Slots,
    batch: Batch,
    wanted: Collection[str],
    progress: float,
) -> dict[str, Tensor]:
    selector, selection, task, losses = policy.selector, decision.selection, decision.task, {}
    assert isinstance(selector, TopK) and selection and policy.hindsight and policy.progress
    if "hindsight" in wanted:
        losses["hindsight"] = _hindsight_loss(policy, selection, slots, batch)
    if "entropy" in wanted:
        losses["entropy"] = selector.entropy_loss(selection.scores, progress)
    if "information" in wanted:
        losses["information"] = selector.information_loss(
            selection.scores, slots, is_present(slots), task
        )
    if "progress" in wanted:
        score = policy.progress(selection.take(slots).detach(), task.detach())
        losses["progress"] = F.mse_loss(score, batch["elapsed"])
    return losses


def _hindsight_loss(policy: Policy, selection: Selection, slots: Slots, batch: Batch) -> Tensor:
    world, hindsight = policy.world, policy.hindsight
    assert world and hindsight and selection.log_probs is not None
    with torch.no_grad():
        origins = world.tracker.origins(slots, _slots(policy, batch["first_scene"]))
        names, looks = world.extractor.names(slots), slots[..., world.looks]
        mention = batch["mentions"].gather(1, names % batch["mentions"].shape[1])
    start, waypoints = (policy.state_scaling(batch[key]) for key in ("first_state", "waypoints"))
    cameras = world.by_camera(slots)
    losses = [
        hindsight(
            log_probs, Candidates(origins, looks, own & (names != ROBOT), mention), start, waypoints
        )
        for own, log_probs in zip(cameras, selection.log_probs.chunk(len(cameras), 1), strict=True)
    ]
    return torch.stack(losses).sum()


def _slots(policy: Policy, scene: Tensor | Batch) -> Slots:
    """A batch holds the scene as slots where those were found in advance, or else as images."""
    return scene if isinstance(scene, Tensor) else policy.look(**scene).slots
