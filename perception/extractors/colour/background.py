"""Background subtraction: a learned model of what a fixed camera sees behind the objects."""

import scipy
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor, nn

from perception.pixels import Images, LogOdds

LEAST_NOISE = 0.015
"""A floor on the pixel noise. Without it, rendered images would give unbounded likelihoods."""
UNUSED = 9.0
"""The colour of a scene that is not in use. It is out of range, so no frame is nearest to it."""
SIMILAR = 0.12
"""Colours within this distance count as the same when their share of a background is measured."""
SUBSAMPLE = slice(None, None, 37)
"""The pixels that are compared to tell scenes apart."""
SCENE_MARGIN = 1.5
"""Two frames show different scenes if they differ in this many times the objects' `coverage`."""


class Background(nn.Module):
    """A mixture for each pixel: a Laplace distribution for the scene, or any colour for an
    object."""

    def __init__(self, height: int, width: int, scenes: int) -> None:
        super().__init__()
        self.size = height, width
        self.colour = nn.Parameter(torch.full((scenes, height * width, 3), UNUSED))
        self.log_noise = nn.Parameter(torch.full((scenes, height * width), -4.0))

    @torch.no_grad()
    def prime(self, images: Images, coverage: float, rarity: float) -> None:
        """Initialises each scene from its median image, since gradients cannot reach a far colour.

        Frames get a scene of their own only if they differ from the others in more pixels than
        objects could explain, which is `coverage` of the image.
        """
        left = images.flatten(1, 2)
        for scene in range(len(self.colour)):
            subsamples = left[:, SUBSAMPLE] / 255
            shares = [
                (_log_odds(one, subsamples, self.log_noise[0, 0]) > 0).float().mean(-1)
                for one in subsamples
            ]
            alike = torch.stack(shares) < SCENE_MARGIN * coverage
            group = alike[alike.sum(-1).argmax()]
            if group.sum() < len(images) / 10:
                if scene:
                    return
                group[:] = True
            self.colour[scene] = self._cleared(left[group].median(0).values / 255, rarity)
            if not len(left := left[~group]):
                return

    def _cleared(self, colours: Float[Tensor, "pixels 3"], rarity: float) -> Tensor:
        """Inpaints rare colours, which belong to objects that never moved, such as a button."""
        share = (torch.cdist(colours, colours[SUBSAMPLE]) < SIMILAR).float().mean(-1)
        rare = (share < rarity).view(self.size).numpy()
        if rare.all() or not rare.any():
            return colours
        rare = scipy.ndimage.binary_dilation(rare)
        rows, columns = scipy.ndimage.distance_transform_edt(
            rare, return_distances=False, return_indices=True
        )
        return colours.view(*self.size, 3)[rows, columns].flatten(0, 1)

    def scene_of(self, images: Images) -> Int[Tensor, " batch"]:
        """The index of the scene that is nearest to each image."""
        subsamples = images.flatten(1, 2)[:, None, SUBSAMPLE] / 255
        return (subsamples - self.colour[:, SUBSAMPLE]).abs().sum((2, 3)).argmin(-1)

    def forward(self, images: Images) -> LogOdds:
        scene = self.scene_of(images) if len(self.colour) > 1 else 0
        return _log_odds(images.flatten(1, 2) / 255, self.colour[scene], self.log_noise[scene])

    def loss(self, images: Images) -> Tensor:
        """The mixture's negative log-likelihood."""
        return F.logsigmoid(self(images)).mean()


def _log_odds(seen: Tensor, expected: Tensor, log_noise: Tensor) -> Float[Tensor, "..."]:
    noise = LEAST_NOISE + log_noise.exp()
    return (seen - expected).abs() @ noise.new_ones(3) / noise + 3 * (2 * noise).log()
