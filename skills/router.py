"""The skill router: a transformer over the instruction and the scene that picks one skill."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor, nn

from skills.choice import straight_through
from skills.condition import SKILL_WIDTH
from skills.layers import EncoderLayer, Tokens, learned_tokens, mlp


@dataclass(frozen=True)
class Route:
    tokens: Tokens
    """The instruction's and the scene's tokens after the transformer."""
    logits: Float[Tensor, "batch skills"]
    index: Int[Tensor, " batch"]
    gate: Float[Tensor, "batch skills"]
    """One-hot rows whose gradient is that of the softmax."""
    skills: Float[Tensor, "skills embedding"]

    def orthogonality(self) -> Tensor:
        """The mean squared cosine between skills. Unsquared, two opposite clusters would cost 0."""
        unit = F.normalize(self.skills.float(), dim=-1)
        count = len(unit)
        overlap = unit @ unit.T - torch.eye(count, device=unit.device)
        return overlap.square().sum() / max(count * (count - 1), 1)


class Router(nn.Module):
    prompts: Tensor

    def __init__(
        self,
        skills: int,
        clip_width: int,
        tokens: int,
        *,
        width: int,
        layers: int,
        expansion: float,
    ) -> None:
        super().__init__()
        self.register_buffer("prompts", torch.zeros(skills, clip_width))
        self.embed = mlp(clip_width, SKILL_WIDTH, SKILL_WIDTH)
        self.roles = learned_tokens(tokens, width)
        self.layers = nn.ModuleList(EncoderLayer(width, expansion) for _ in range(layers))
        self.classify = mlp(width, width, skills)

    def set_prompts(self, embeddings: Float[Tensor, "skills templates clip"]) -> None:
        """Averages each skill's sentence embeddings, and subtracts the mean of all skills.

        CLIP puts such sentences at cosines of 0.94 to 0.99 from each other.
        """
        ensemble = F.normalize(embeddings.mean(1), dim=-1)
        distinct = F.normalize(ensemble - ensemble.mean(0), dim=-1)
        self.prompts.copy_(distinct * distinct.shape[-1] ** 0.5)

    def forward(self, tokens: Tokens, forced: Int[Tensor, " batch"] | None = None) -> Route:
        tokens = tokens + self.roles
        for layer in self.layers:
            tokens = layer(tokens)
        logits = self.classify(tokens.mean(1)).float()
        index = logits.argmax(-1) if forced is None else forced
        gate = straight_through(index, logits.softmax(-1))
        return Route(tokens, logits, index, gate, self.embed(self.prompts))
