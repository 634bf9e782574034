"""The straight-through estimator, which the selector and the router share."""

import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor


def straight_through(
    index: Int[Tensor, "..."], probs: Float[Tensor, "... options"]
) -> Float[Tensor, "... options"]:
    """One-hot rows whose gradient is that of `probs`."""
    # Subtract first: (hard + probs) - probs rounds, and the gate must be exactly 0 or 1.
    return F.one_hot(index, probs.shape[-1]).to(probs.dtype) + (probs - probs.detach())
