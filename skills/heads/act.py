"""ACT: action chunking with a conditional VAE. The trunk's position tokens are its queries."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from skills.condition import Actions, Condition, Widths
from skills.heads.base import LOSS_SCALE, ActionHead, Valid, masked_mean
from skills.layers import EncoderLayer, learned_tokens


class ActHead(ActionHead):
    def __init__(
        self,
        decoder: nn.Module,
        widths: Widths,
        *,
        horizon: int,
        latent: int,
        encoder_layers: int,
        expansion: float,
        beta: float,
        spread: float,
    ) -> None:
        """The decoder takes the latent as one more token. In acting, its deviation is `spread`."""
        super().__init__()
        self.decoder, self.latent, self.beta, self.spread = decoder, latent, beta, spread
        self.state = nn.Linear(widths.state, widths.context)
        self.actions = nn.Linear(widths.action, widths.context)
        self.positions = learned_tokens(1 + horizon, widths.context)
        self.encoder = nn.ModuleList(
            EncoderLayer(widths.context, expansion) for _ in range(encoder_layers)
        )
        self.posterior = nn.Linear(widths.context, 2 * latent)
        self.style = nn.Linear(latent, widths.context)

    def loss(self, condition: Condition, actions: Actions, valid: Valid) -> dict[str, Tensor]:
        tokens = torch.cat([self.state(condition.state)[:, None], self.actions(actions)], 1)
        tokens = tokens + self.positions
        visible = F.pad(valid, (1, 0), value=True)[:, None]
        for layer in self.encoder:
            tokens = layer(tokens, visible, wanted=1 if layer is self.encoder[-1] else None)
        mean, log_variance = self.posterior(tokens[:, 0]).float().chunk(2, -1)
        style = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        l1 = masked_mean((self._decode(condition, style, actions) - actions).abs(), valid)
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum(-1) / 2
        kl = masked_mean(divergence[:, None, None], valid.any(1, keepdim=True))
        return {"action": LOSS_SCALE * (l1 + self.beta * kl), "l1": l1, "kl": kl}

    def sample(self, condition: Condition, noise: Actions) -> Actions:
        draws = noise.flatten(1)
        # Cut to the latent's width, or filled up with zeros where the chunk has fewer numbers.
        style = self.spread * F.pad(draws, (0, self.latent - draws.shape[1]))
        return self._decode(condition, style, noise)

    def _decode(self, condition: Condition, style: Tensor, like: Actions) -> Actions:
        tokens = torch.cat([condition.tokens, self.style(style)[:, None]], 1)
        blank = torch.zeros_like(like)
        return self.decoder(blank, blank[:, :1, 0], condition._replace(tokens=tokens))
