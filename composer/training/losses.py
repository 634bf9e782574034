"""The losses of the selector, the router and the head."""

from collections.abc import Collection

import torch
import torch.nn.functional as F
from torch import Tensor

from composer.history import History
from composer.policy import Decision, Percept, Policy
from composer.training.batches import Batch
from perception.augmentation import relit, with_decoys
from perception.slots import CENTRE, LOOKS, Slots, is_present
from perception.tracking import origins, velocity
from skills.choice import straight_through
from skills.lessons import Lesson, with_swaps
from skills.selector import TopK
from skills.vocabulary import label_chunks, settings_before

SHORTENED = 0.1
"""The share of samples whose history is cut, so that a policy can act with a shorter one."""


def policy_losses(
    policy: Policy, batch: Batch, wanted: Collection[str], progress: float
) -> tuple[dict[str, Tensor], tuple[Tensor, Tensor] | None]:
    """The losses, and the chosen skills beside their labels where there are any."""
    model, valid, percept = policy.model, batch["valid"], _percept(policy, batch)
    origin = policy.origin(batch["state"])
    actions = batch["actions"] - origin
    if (slots := percept.slots) is not None:
        percept = percept._replace(slots=relit(slots, model.world.appearance))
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
    if policy.world is not None:
        real, decoys = _slots(policy, batch["scene"]), getattr(model.selector, "decoys", 0)

        def change_since(scene: Tensor) -> Slots:
            return F.pad(velocity(real, _slots(policy, scene)), (0, 0, 0, decoys))

        percept = percept._replace(slots=with_decoys(real, decoys))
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
        with torch.no_grad():
            starts = origins(slots, _slots(policy, batch["first_scene"]))
        waypoints = policy.state_scaling(batch["waypoints"])
        looks = slots[..., LOOKS].detach()
        losses["hindsight"] = policy.hindsight(
            selection, starts, looks, is_present(slots), waypoints
        )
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


def _slots(policy: Policy, scene: Tensor) -> Slots:
    """A batch holds the scene as slots where those were found in advance, or else as images."""
    return scene if scene.is_floating_point() else policy.look(scene).slots
