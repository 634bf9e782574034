"""Action chunking with a conditional VAE. The trunk's position tokens are its learned queries."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from skills.condition import Condition
from skills.heads.base import ActionHead, Actions, Valid, masked_mean
from skills.layers import EncoderLayer, learned_tokens


class ActHead(ActionHead):
    def __init__(
        self,
        decoder: nn.Module,
        action_width: int,
        state_width: int,
        context_width: int,
        *,
        horizon: int,
        latent: int,
        encoder_layers: int,
        beta: float,
    ) -> None:
        super().__init__()
        self.decoder, self.latent, self.beta = decoder, latent, beta
        self.state = nn.Linear(state_width, context_width)
        self.actions = nn.Linear(action_width, context_width)
        self.positions = learned_tokens(1 + horizon, context_width)
        self.encoder = nn.ModuleList(EncoderLayer(context_width) for _ in range(encoder_layers))
        self.posterior = nn.Linear(context_width, 2 * latent)
        self.style = nn.Linear(latent, context_width)

    def loss(self, condition: Condition, actions: Actions, valid: Valid) -> dict[str, Tensor]:
        tokens = torch.cat([self.state(condition.state)[:, None], self.actions(actions)], 1)
        tokens = tokens + self.positions
        for layer in self.encoder:
            tokens = layer(tokens, F.pad(valid, (1, 0), value=True))
        mean, log_variance = self.posterior(tokens[:, 0]).float().chunk(2, -1)
        style = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        l1 = masked_mean((self._decode(condition, style, actions) - actions).abs(), valid)
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum(-1) / 2
        kl = masked_mean(divergence[:, None, None], valid.any(1, keepdim=True))
        return {"action": l1 + self.beta * kl, "l1": l1, "kl": kl}

    def sample(self, condition: Condition, noise: Actions) -> Actions:
        return self._decode(condition, noise.new_zeros(len(noise), self.latent), noise)

    def _decode(self, condition: Condition, style: Tensor, like: Actions) -> Actions:
        tokens = torch.cat([condition.tokens, self.style(style)[:, None]], 1)
        blank = torch.zeros_like(like)
        return self.decoder(blank, blank[:, :1, 0], condition._replace(tokens=tokens))
