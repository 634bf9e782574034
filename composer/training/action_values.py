"""Q-learning on all the slots, as the teacher of a policy that sees only a few.

The head imitates the best of several actions. The selector learns to choose the slots whose
positions that action's value depends on. The action loss alone never finds an object that matters
only now and then, such as an obstacle, since the head has no use for a slot that it never gets.
"""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._pytree import tree_map_only

from composer.policy.model import Policy
from composer.policy.slot_vision import SlotVision
from composer.training.batches import Batch
from perception.dynamics import STEP_SIZE
from perception.slots import CENTRE, is_present

CANDIDATES, SPREAD = 12, 0.6
"""So many actions are compared, with this deviation from the head's own, as it is normalised."""
BEST = 3
"""The head imitates the mean of so many."""
POSITION_GAIN, VELOCITY_GAIN, SENTENCE_GAIN = 1.5, 0.25, 0.1
AT_THE_ROBOT = 0.1
"""An egocentric slot this close to the robot is its own, and says no more than the state."""


def taught(policy: Policy, batch: Batch, discount: float) -> tuple[Batch, Tensor]:
    """The batch with better actions, their values and each slot's relevance, and the loss of Q.

    `batch["earlier"]` holds the decision before each one.
    """
    critic, earlier = policy.action_critic, batch["earlier"]
    assert critic is not None and policy.critic is not None
    scale, execute = policy.critic.scale.clamp(min=1e-6), policy.model.execution.execute
    with torch.no_grad():
        things, present, context = _inputs(policy, batch)
        seen, own = batch["observation"], torch.zeros_like(batch["actions"])
        own = policy.head.sample(policy(seen, batch["language"]).condition, own).float()
        offsets = SPREAD * torch.randn(len(own), CANDIDATES, 1, own.shape[2], device=own.device)
        played = _chunks(policy, batch)
        drawn = (own[:, None] + offsets).clamp(played.amin(0), played.amax(0))
        candidates, rows = (
            drawn[:, :, :execute].flatten(2),
            torch.arange(len(own), device=own.device),
        )
        worths = critic(things, present, context, candidates)
        # Counting on the best action would leave no room for the head's own errors.
        values, best = (worths.amax(1) + worths.mean(1)) / 2, worths.topk(BEST).indices
        chunks, ends = (
            drawn[rows[:, None], best].mean(1),
            torch.stack([0 * rows, worths.argmin(1)], 1),
        )
    # At any one action and at the worst. A danger hardly shows in the value of the best.
    twice = (part.repeat_interleave(2, 0) for part in (things, present, context))
    things = next(twice).requires_grad_()
    value = critic(things, *twice, candidates[rows[:, None], ends].flatten(0, 1)[:, None])
    (slope,) = torch.autograd.grad(value.sum(), things)
    relevance = slope[..., CENTRE].square().sum(-1).unflatten(0, (-1, 2)).sum(1)
    better = {
        "actions": policy.chunk_normalizer.unnormalize(chunks) + policy.origin(batch["state"]),
        "returns": scale * values,
        "relevance": F.normalize(relevance, p=1, dim=-1),
    }
    played = _chunks(policy, earlier)[:, None, :execute].flatten(2)
    target = earlier["reward"] / scale + discount * values * ~earlier["is_last"]
    loss = F.mse_loss(critic(*_inputs(policy, earlier), played)[:, 0], target)
    # Most choices hardly matter, and would drown out the few that decide an episode.
    stakes = (worths.amax(1) - worths.amin(1)).nan_to_num() + 1e-6
    kept = torch.multinomial(stakes, len(rows), replacement=True)
    return tree_map_only(Tensor, lambda part: part[kept], batch | better | {"earlier": ()}), loss


def _chunks(policy: Policy, batch: Batch) -> Tensor:
    return policy.chunk_normalizer.normalize(batch["actions"] - policy.origin(batch["state"]))


def _inputs(policy: Policy, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    """Every slot with its motion. A policy without slots has one thing, which is all it sees."""
    seen, vision = batch["observation"], policy.vision
    state = policy.state_normalizer.normalize(seen.state)
    context = torch.cat([state, SENTENCE_GAIN * batch["language"].sentence], -1)
    if not isinstance(vision, SlotVision):
        things = policy(seen, batch["language"]).condition.flat[:, None]
        return things, torch.ones_like(things[..., 0], dtype=torch.bool), context
    slots, present = vision.centred(seen.slots, state), is_present(seen.slots)
    if vision.egocentric:
        present = present & (slots[..., CENTRE].norm(dim=-1) > AT_THE_ROBOT)
    motion = VELOCITY_GAIN * (seen.velocity[..., CENTRE] / STEP_SIZE).clamp(-2, 2)
    parts = POSITION_GAIN * slots[..., CENTRE], slots[..., CENTRE.stop :], motion
    return torch.cat(parts, -1), present, context
