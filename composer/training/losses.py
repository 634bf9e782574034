"""Computes a training step's losses, with one function for each group.

`Losses` in `composer/recipe/stages.py` declares each loss: its group, and the parts that it trains.
"""

from collections.abc import Collection

import torch
import torch.nn.functional as F
from torch import Tensor

from composer.policy.model import Decision, Policy
from composer.policy.motions import motions_of
from composer.policy.observation import History, Observation
from composer.policy.slot_vision import SlotVision
from composer.policy.vision import SlotControls
from composer.training.batches import Batch
from perception.extractors.base import Frames
from perception.names import ROBOT
from perception.slots import CENTRE, Slots, is_present
from skills.choice import straight_through
from skills.dwell_time import Candidates
from skills.motions import NO_SKILL, Chunks
from skills.selector import Selection, TopK
from skills.skill_swap import Targets, swap_motions, swap_skills
from skills.vocabulary import label_chunks, settings_before

NamedLosses = dict[str, Tensor]

HISTORY_DROPOUT = 0.1
"""The share of samples whose history is cut, so that a policy can act with a shorter one."""
PICK_WEIGHT, MOST_SURPRISE = 0.02, 20
"""The second ignores a pick that is barred, as it is once it has been made in another place."""


def extractor_losses(policy: Policy, pairs: Batch) -> NamedLosses:
    """The slot extractor's own losses, and their weighted sum as `slots`."""
    vision = _slot_vision(policy)
    extractor, state = (
        vision.world_model.extractor,
        policy.state_normalizer.normalize(pairs["state"]),
    )
    losses = extractor.losses(Frames(list(pairs["images"].values()), state), vision.encoder)
    weighted = [extractor.weights[name] * loss for name, loss in losses.items()]
    return losses | {"slots": torch.stack(weighted).sum()}


def dynamics_losses(policy: Policy, clip: Batch, progress: float) -> NamedLosses:
    world_model = _slot_vision(policy).world_model
    with torch.no_grad():
        slots = _slots(policy, clip["scene"]).unflatten(0, (len(clip["state"]), -1))
    state = policy.state_normalizer.normalize(clip["state"])
    actions = policy.action_normalizer.normalize(clip["actions"])
    loss, drawn = world_model.forecast_loss(
        slots, state, actions, clip["valid"], self_fed=min(1, 2 * progress)
    )
    if "next_images" not in clip:
        return {"forecast": loss}
    return {"forecast": loss} | world_model.extractor.forecast_losses(drawn, clip["next_images"])


def policy_losses(
    policy: Policy, batch: Batch, wanted: Collection[str], progress: float
) -> tuple[NamedLosses, tuple[Tensor, Tensor] | None]:
    """The head's, router's and selector's losses, and the chosen skills beside their labels."""
    model, valid = policy.model, batch["valid"]
    observation = _with_decoys(policy, batch.get("observation") or _observation(policy, batch))
    origin = policy.origin(batch["state"])
    actions = batch["actions"] - origin
    jittered = observation._replace(slots=policy.vision.jittered(observation.slots))
    decision = policy(jittered, batch["language"], SlotControls(progress=progress))
    condition, route, compared = decision.condition, decision.route, None
    losses = {"orthogonality": route.orthogonality()}
    if "earlier" in batch:  # These returns are Q's estimates, so any rows serve the critic.
        assert policy.critic is not None
        losses["value"] = policy.critic.loss(condition, batch["returns"])
    if "selector" in policy.vision.loss_groups:
        losses |= selector_losses(policy, decision, observation.slots, batch, wanted, progress)

    if isinstance(skills := model.router.skills, list):
        executed = slice(model.execution.execute)
        previous = settings_before(skills, batch["previous_action"], batch["state"]) - origin[:, 0]
        labels = label_chunks(skills, actions[:, executed], valid[:, executed], previous)
        losses["skill"], compared = F.cross_entropy(route.logits, labels), (route.index, labels)
        if "skill" in wanted:
            # The head is given the skill that its target shows, whatever the router chose.
            probs, targets = route.logits.softmax(-1), Targets(labels, actions, valid)
            taught, actions, valid = swap_skills(
                skills, targets, probs.detach(), previous, model.router.swaps
            )
            gate = straight_through(taught, probs * (taught == labels)[:, None])
            condition = condition._replace(gate=gate)
    elif policy.spec.vocabulary:
        motions, steps = motions_of(policy.spec.vocabulary, policy.device), model.execution.execute
        shown = Chunks(batch["actions"], valid, batch["previous_action"], batch["state"])
        found, probs = motions.label(shown.first(steps)), route.logits.softmax(-1)
        errors = F.cross_entropy(route.logits, found.skill, ignore_index=NO_SKILL, reduction="none")
        losses["skill"], compared = errors.mean(), (route.index, found.skill)
        if "skill" in wanted:
            taught, absolute, valid = swap_motions(
                motions, shown, found, probs.detach(), model.router.swaps, steps
            )
            # Where the robot stands still, the head gets whatever the router chose.
            given = torch.where(taught == NO_SKILL, route.index, taught)
            gate = straight_through(given, probs * (taught == found.skill)[:, None])
            condition, actions = condition._replace(gate=gate), absolute - origin
    chunks = policy.chunk_normalizer.normalize(actions)
    losses |= policy.head.loss(condition, chunks, valid)
    if "valued" in batch and (log_probs := decision.selection.log_probs) is not None:
        # Slots that were chosen are imitated like actions. Nothing else keeps the selector steady.
        picks = batch["picks"].where(
            batch["picks"] < policy.vision.slot_count, log_probs.shape[2] - 1
        )
        misses = -log_probs.gather(2, picks[..., None]).clamp(min=-MOST_SURPRISE)
        losses["action"] = losses["action"] + PICK_WEIGHT * misses.mean()
    return losses, compared


def value_loss(policy: Policy, batch: Batch, progress: float) -> Tensor:
    assert policy.critic is not None
    with torch.no_grad():
        decision = policy(batch["observation"], batch["language"], SlotControls(progress=progress))
    return policy.critic.loss(decision.condition, batch["returns"])


def selector_losses(
    policy: Policy,
    decision: Decision,
    slots: Slots,
    batch: Batch,
    wanted: Collection[str],
    progress: float,
) -> NamedLosses:
    """The selector's loss is `hindsight`, the dwell-time loss. The others are regularisers."""
    vision, selection, task, losses = _slot_vision(policy), decision.selection, decision.task, {}
    selector = vision.selector
    assert isinstance(selector, TopK)
    if "hindsight" in wanted:
        losses["hindsight"] = _dwell_time_loss(policy, selection, slots, batch)
    if "entropy" in wanted:
        losses["entropy"] = selector.entropy_loss(selection.scores, progress)
    if "information" in wanted:
        seen = vision.centred(slots, policy.state_normalizer.normalize(batch["state"]))
        losses["information"] = selector.information_loss(
            selection.scores, seen, is_present(slots), task
        )
    if "attribution" in wanted:
        relevance = F.pad(batch["relevance"], (0, vision.decoys))
        losses["attribution"] = F.cross_entropy(selection.scores, relevance)
    if "progress" in wanted:
        score = vision.progress(selection.take(slots).detach(), task.detach())
        losses["progress"] = F.mse_loss(score, batch["elapsed"])
    return losses


def _dwell_time_loss(policy: Policy, selection: Selection, slots: Slots, batch: Batch) -> Tensor:
    vision = _slot_vision(policy)
    world_model, loss = vision.world_model, vision.selector_heads["dwell_time"]
    assert selection.log_probs is not None
    with torch.no_grad():
        names, looks = vision.names(slots), slots[..., world_model.looks]
        mention = batch["mentions"].gather(1, names % batch["mentions"].shape[1])
        firsts = _slots(policy, batch["first_scene"]).split(world_model.extractor.count, 1)
    start = policy.state_normalizer.normalize(batch["first_state"])
    waypoints = policy.state_normalizer.normalize(batch["waypoints"])
    # Each camera has its own slots, then the decoys, and last the choice of none.
    places = torch.arange(1 + slots.shape[1], device=slots.device)
    own_places = places[: world_model.count].chunk(len(firsts))
    losses = []
    for own, first, is_seen, log_probs in zip(
        own_places,
        firsts,
        world_model.by_camera(slots),
        selection.log_probs.chunk(len(firsts), 1),
        strict=True,
    ):
        options = torch.cat([own, places[world_model.count :]])
        seen, *rest = (
            part.index_select(1, options[:-1])
            for part in (slots.detach(), looks, is_seen & (names != ROBOT), mention)
        )
        candidates = Candidates(world_model.tracker.origins(seen, first), *rest)
        losses.append(loss(log_probs.index_select(2, options), candidates, start, waypoints))
    return torch.stack(losses).sum()


def _observation(policy: Policy, batch: Batch) -> Observation:
    """The batch as a running policy would have it."""
    slots, clips, known = _slots(policy, batch["scene"]), batch["images"], batch["known"]

    def change_since(scene: Tensor | Batch) -> Slots:
        return policy.vision.velocity(slots, _slots(policy, scene))

    has_velocity = "previous_scene" in batch
    velocity = change_since(batch["previous_scene"]) if has_velocity else torch.zeros_like(slots)
    history = None
    if count := known.shape[1]:
        travel = torch.stack([change_since(s)[..., CENTRE] for s in batch["past_scenes"]], 1)
        kept = torch.rand(len(known), 1, device=known.device) * count / HISTORY_DROPOUT
        known = known & (torch.arange(1, count + 1, device=known.device) <= kept)
        earlier = {camera: clip[:, 1:] for camera, clip in clips.items()}
        history = History(known, batch["ages"], batch["past_state"], earlier, travel)
    images = {camera: clip[:, 0] for camera, clip in clips.items()}
    last = _slots(policy, batch["last_scene"]).detach() if "last_scene" in batch else None
    return Observation(
        images, batch["state"], batch["previous_action"], slots, velocity, history, last
    )


def _with_decoys(policy: Policy, observation: Observation) -> Observation:
    """Decoys join the slots, and stand still."""
    slots, history = policy.vision.with_decoys(observation.slots), observation.history
    added = (0, 0, 0, slots.shape[1] - observation.slots.shape[1])
    return observation._replace(
        slots=slots,
        velocity=F.pad(observation.velocity, added),
        history=history and history._replace(travel=F.pad(history.travel, added)),
    )


def _slots(policy: Policy, scene: Tensor | Batch) -> Slots:
    """A batch holds the scene as slots where those were found in advance, or else as images."""
    return scene if isinstance(scene, Tensor) else policy.find_slots(**scene).slots


def _slot_vision(policy: Policy) -> SlotVision:
    assert isinstance(policy.vision, SlotVision)  # No other has these groups of losses.
    return policy.vision
