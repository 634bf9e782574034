"""Learns what a fixed camera sees when nothing is in the way."""

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from scipy.ndimage import binary_dilation, distance_transform_edt
from torch import Tensor, nn

from perception.pixels import Images, LogOdds

LEAST_NOISE = 0.015
"""No camera is cleaner than this. Without a floor, rendered images give unbounded likelihoods."""
UNUSED = 9.0
"""The colour of a scene that the data does not need. No frame is nearest to it."""
SIMILAR = 0.12
GLANCE = slice(None, None, 37)
"""Enough pixels to tell scenes apart."""


class Background(nn.Module):
    """A scene's pixel follows its own Laplace distribution, or shows an object of any colour."""

    def __init__(self, height: int, width: int, scenes: int) -> None:
        super().__init__()
        self.size = height, width
        self.colour = nn.Parameter(torch.full((scenes, height * width, 3), UNUSED))
        self.log_noise = nn.Parameter(torch.full((scenes, height * width), -4.0))

    @torch.no_grad()
    def prime(self, images: Images, coverage: float, rarity: float) -> None:
        """Starts each scene from its median image: gradients cannot reach a far-away colour.

        A further scene is opened only for frames that differ from the rest in more than objects
        could, which is `coverage` of the image.
        """
        left = images.flatten(1, 2)
        for scene in range(len(self.colour)):
            glances = left[:, GLANCE] / 255
            shares = [
                (_log_odds(one, glances, self.log_noise[0, 0]) > 0).float().mean(-1)
                for one in glances
            ]
            alike = torch.stack(shares) < 1.5 * coverage
            group = alike[alike.sum(-1).argmax()]
            if group.sum() < len(images) / 10:
                if scene:
                    return
                group[:] = True
            self.colour[scene] = self._cleared(left[group].median(0).values / 255, rarity)
            if not len(left := left[~group]):
                return

    def _cleared(self, colours: Float[Tensor, "pixels 3"], rarity: float) -> Tensor:
        """Paints over rare colours: they are objects that stood still, such as a button."""
        share = (torch.cdist(colours, colours[GLANCE]) < SIMILAR).float().mean(-1)
        rare = (share < rarity).view(self.size).numpy()
        if rare.all() or not rare.any():
            return colours
        rare = binary_dilation(rare)
        rows, columns = distance_transform_edt(rare, return_distances=False, return_indices=True)
        return colours.view(*self.size, 3)[rows, columns].flatten(0, 1)

    def scene_of(self, images: Images) -> Int[Tensor, " batch"]:
        glances = images.flatten(1, 2)[:, None, GLANCE] / 255
        return (glances - self.colour[:, GLANCE]).abs().sum((2, 3)).argmin(-1)

    def forward(self, images: Images) -> LogOdds:
        scene = self.scene_of(images) if len(self.colour) > 1 else 0
        return _log_odds(images.flatten(1, 2) / 255, self.colour[scene], self.log_noise[scene])

    def loss(self, images: Images) -> Tensor:
        """The mixture's negative log-likelihood."""
        return F.logsigmoid(self(images)).mean()


def _log_odds(seen: Tensor, expected: Tensor, log_noise: Tensor) -> Float[Tensor, "..."]:
    noise = LEAST_NOISE + log_noise.exp()
    return (seen - expected).abs() @ noise.new_ones(3) / noise + 3 * (2 * noise).log()
