"""Learns what the camera sees when nothing is in the way."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from perception.pixels import Images

LEAST_NOISE = 0.015
"""No camera is cleaner than this. Without a floor, rendered images give unbounded likelihoods."""


class Background(nn.Module):
    """Each pixel is either its own Laplace distribution, or an object of any colour at all."""

    def __init__(self, height: int, width: int) -> None:
        super().__init__()
        self.colour = nn.Parameter(torch.full((height * width, 3), 0.5))
        self.log_noise = nn.Parameter(torch.full((height * width,), -4.0))

    @torch.no_grad()
    def prime(self, images: Images) -> None:
        """Starts from the median image: gradients alone cannot reach a far-away colour."""
        self.colour.copy_(images.flatten(1, 2).median(0).values / 255)

    def forward(self, images: Images) -> Float[Tensor, "batch pixels"]:
        """The log odds that each pixel shows an object."""
        noise = LEAST_NOISE + self.log_noise.exp()
        error = (images.flatten(1, 2) / 255 - self.colour).abs() @ noise.new_ones(3)
        return error / noise + 3 * (2 * noise).log()

    def loss(self, log_odds: Float[Tensor, "batch pixels"]) -> Tensor:
        """The mixture's negative log-likelihood, up to a constant."""
        return nn.functional.logsigmoid(log_odds).mean()
