"""Q-learning on all the slots, as the teacher of a policy that sees only a few.

The head imitates the best of several actions. The selector learns to choose the slots whose
positions that action's value depends on. The action loss alone never finds an object that matters
only now and then, such as an obstacle, since the head has no use for a slot that it never gets.
"""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor
from torch.utils._pytree import tree_map_only

from composer.policy.model import Policy
from composer.policy.slot_vision import SlotVision
from composer.training.batches import Batch
from perception.dynamics import STEP_SIZE
from perception.slots import CENTRE, is_present
from skills.condition import Condition

Candidates = Float[Tensor, "batch candidates horizon action"]
Inputs = tuple[Tensor, Tensor, Tensor]
"""What `ActionCritic` takes beside the actions."""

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
    assert policy.critic is not None
    scale, earlier = policy.critic.scale.clamp(min=1e-6), batch["earlier"]
    with torch.no_grad():
        condition = policy(batch["observation"], batch["language"]).condition
        inputs, drawn = _inputs(policy, batch, condition), _candidates(policy, batch, condition)
        worths = _worths(policy, inputs, drawn)
    # Counting on the best action would leave no room for the head's own errors.
    values = (worths.amax(1) + worths.mean(1)) / 2
    target = earlier["reward"] / scale + discount * values * ~earlier["is_last"]
    played = _worths(policy, _inputs(policy, earlier), _chunks(policy, earlier)[:, None])

    rows = torch.arange(len(drawn), device=drawn.device)
    best = drawn[rows[:, None], worths.topk(BEST).indices].mean(1)
    # Any one action, and the worst. A danger hardly shows in the value of the best.
    telling = torch.stack([drawn[:, 0], drawn[rows, worths.argmin(1)]], 1)
    better = batch | {
        "actions": policy.chunk_normalizer.unnormalize(best) + policy.origin(batch["state"]),
        "returns": scale * values,
        "relevance": _relevance(policy, inputs, telling),
        "earlier": (),
    }
    # Most choices hardly matter, and would drown out the few that decide an episode.
    stakes = (worths.amax(1) - worths.amin(1)).nan_to_num() + 1e-6
    kept = torch.multinomial(stakes, len(rows), replacement=True)
    return tree_map_only(Tensor, lambda part: part[kept], better), F.mse_loss(played[:, 0], target)


def _candidates(policy: Policy, batch: Batch, condition: Condition) -> Candidates:
    """Around the head's own chunk, within the range that has been played."""
    played = _chunks(policy, batch)
    own = policy.head.sample(condition, torch.zeros_like(played)).float()
    offsets = SPREAD * torch.randn(len(own), CANDIDATES, 1, own.shape[2], device=own.device)
    return (own[:, None] + offsets).clamp(played.amin(0), played.amax(0))


def _worths(policy: Policy, inputs: Inputs, chunks: Candidates) -> Tensor:
    assert policy.action_critic is not None
    # The critic has room for a whole chunk, since `execute` may change after training.
    executed = chunks[:, :, : policy.model.execution.execute]
    padded = F.pad(executed, (0, 0, 0, chunks.shape[2] - executed.shape[2]))
    return policy.action_critic(*inputs, padded.flatten(2))


def _relevance(policy: Policy, inputs: Inputs, chunks: Candidates) -> Tensor:
    """Each thing's share in how these chunks' values change with the things' positions."""
    things, present, context = (part.repeat_interleave(chunks.shape[1], 0) for part in inputs)
    worths = _worths(
        policy, (things.requires_grad_(), present, context), chunks.flatten(0, 1)[:, None]
    )
    (slope,) = torch.autograd.grad(worths.sum(), things)
    squares = slope[..., CENTRE].square().sum(-1).unflatten(0, chunks.shape[:2]).sum(1)
    return F.normalize(squares, p=1, dim=-1)


def _chunks(policy: Policy, batch: Batch) -> Tensor:
    return policy.chunk_normalizer.normalize(batch["actions"] - policy.origin(batch["state"]))


def _inputs(policy: Policy, batch: Batch, condition: Condition | None = None) -> Inputs:
    """Every slot with its motion. A policy without slots has one thing, which is all it sees."""
    seen, vision = batch["observation"], policy.vision
    state = policy.state_normalizer.normalize(seen.state)
    context = torch.cat([state, SENTENCE_GAIN * batch["language"].sentence], -1)
    if not isinstance(vision, SlotVision):
        things = (condition or policy(seen, batch["language"]).condition).flat[:, None]
        return things, torch.ones_like(things[..., 0], dtype=torch.bool), context
    slots, present = vision.centred(seen.slots, state), is_present(seen.slots)
    if vision.egocentric:
        present = present & (slots[..., CENTRE].norm(dim=-1) > AT_THE_ROBOT)
    motion = VELOCITY_GAIN * (seen.velocity[..., CENTRE] / STEP_SIZE).clamp(-2, 2)
    parts = POSITION_GAIN * slots[..., CENTRE], slots[..., CENTRE.stop :], motion
    return torch.cat(parts, -1), present, context
