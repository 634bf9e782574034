"""Every named loss that a stage can weigh."""

import torch
import torch.nn.functional as F
from torch import Tensor

from composer.policy import Policy
from composer.training.batches import Batch
from perception.slots import COLOUR, Slots, is_present
from perception.tracking import origins
from skills.vocabulary import label_chunks


def world_losses(policy: Policy, batch: Batch) -> dict[str, Tensor]:
    assert policy.world is not None
    clips = batch["clips"]
    features = policy.encoder(clips.flatten(0, 1)).unflatten(0, clips.shape[:2])
    control = policy.control(batch["clip_states"], batch["clip_actions"])
    return policy.world.loss(clips, features, control)


def policy_losses(
    policy: Policy, batch: Batch, progress: float
) -> tuple[dict[str, Tensor], tuple[Tensor, Tensor] | None]:
    """The losses, and the chosen skills beside their labels where there are any."""
    model, slots = policy.model, None
    if policy.world is not None:
        slots = with_decoys(_slots(policy, batch["scene"]), getattr(model.selector, "decoys", 0))
    decision = policy(slots, batch["images"], batch["state"], batch["language"], progress=progress)
    actions, valid = batch["actions"], batch["valid"]

    losses = policy.head.loss(decision.condition, policy.action_scaling(actions), valid)
    losses["orthogonality"] = decision.route.orthogonality()
    if policy.hindsight is not None and slots is not None and "first_scene" in batch:
        waypoints = policy.state_scaling(batch["waypoints"])
        with torch.no_grad():
            starts = origins(slots, _slots(policy, batch["first_scene"]))
        losses["hindsight"] = policy.hindsight(decision.selection, starts, decision.task, waypoints, progress)
    if isinstance(model.router.skills, int):
        return losses, None
    executed = slice(model.head.execute)
    labels = label_chunks(
        model.router.skills, actions[:, executed], valid[:, executed], batch["previous_action"]
    )
    losses["skill"] = F.cross_entropy(decision.route.logits, labels)
    return losses, (decision.route.index, labels)


def _slots(policy: Policy, scene: Tensor) -> Slots:
    """A batch holds the scene as slots where those were found in advance, or else as images."""
    return scene if scene.is_floating_point() else policy.look(scene).slots


def with_decoys(slots: Slots, count: int) -> Slots:
    """Adds objects that are not there: slots of other scenes, in colours drawn at random."""
    if not count:
        return slots
    pool = slots.detach().flatten(0, 1)
    drawn = torch.multinomial(is_present(pool) + 1e-6, len(slots) * count, replacement=True)
    decoys = pool[drawn].unflatten(0, (len(slots), count))
    decoys[..., COLOUR] = 2 * torch.rand_like(decoys[..., COLOUR]) - 1
    return torch.cat([slots, decoys], 1)
