"""`world.kind: slot_attention`, the published method.

Slot Attention (Locatello et al., 2020) groups a frozen encoder's features, and learns by
reconstructing them, as DINOSAUR does (Seitzer et al., 2023).
"""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor, nn

from perception.extractors.base import Encode, Extractor, Frames, Inputs, Masks, State, View
from perception.pixels import Features, Images, full_precision, grid_positions
from perception.slots import GEOMETRY, Attention, Slots, geometry

Cells = Float[Tensor, "batch cells channels"]
Latents = Float[Tensor, "batch slots latent"]

DECODED_CELLS = 128
"""How many cells of each frame are reconstructed. More would cost time and teach little more."""
HIDDEN = 128


class SlotAttention(nn.Module):
    """Slot Attention: slots start from learned values, compete for inputs, and a GRU updates
    them."""

    def __init__(self, inputs: int, count: int, iterations: int, width: int = 32) -> None:
        super().__init__()
        self.iterations = iterations
        self.mean = nn.Parameter(torch.randn(count, width))
        self.log_sigma = nn.Parameter(torch.full((count, width), -1.0))
        self.key_value = nn.Sequential(
            nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, 2 * width)
        )
        self.query = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width))
        self.update = nn.GRUCell(width, width)

    def forward(
        self, inputs: Cells, weight: Float[Tensor, "batch cells"]
    ) -> tuple[Latents, Attention]:
        keys, values = self.key_value(inputs).chunk(2, -1)
        slots = self.mean.expand(len(inputs), -1, -1)
        if self.training:
            slots = slots + self.log_sigma.exp() * torch.randn_like(slots)
        for _ in range(self.iterations):
            share = F.normalize(self._compete(slots, keys, weight), p=1, dim=-1)
            slots = self.update((share @ values).flatten(0, 1), slots.flatten(0, 1)).view(
                slots.shape
            )
        return slots, self._compete(slots, keys, weight)

    def _compete(self, slots: Latents, keys: Cells, weight: Tensor) -> Attention:
        return (self.query(slots) @ keys.mT / keys.shape[-1] ** 0.5).softmax(1) * weight[:, None]


class SlotAttentionExtractor(Extractor):
    def __init__(self, inputs: Inputs, *, slots: int, latent: int, iterations: int) -> None:
        super().__init__()
        self.count, self.width = slots, GEOMETRY + latent
        self.identity, self.weights = slice(GEOMETRY, self.width), {"reconstruction": 1}
        self.project = _mlp(inputs.channels + 2, latent)
        self.attention = SlotAttention(latent, slots, iterations, latent)
        self.place = _mlp(2, latent)
        self.decode = _mlp(latent, inputs.channels + 1)

    def forward(
        self, images: Images, state: State, camera: int, encode: Encode, expected: Slots | None
    ) -> View:
        features = encode(images)
        latents, attention = self._group(features)
        with full_precision(images):
            attention, position = attention.float(), grid_positions(features)
            shape = geometry(attention, position, 1 / len(position))
        slots = torch.cat([shape, F.normalize(latents.float(), dim=-1)], -1)
        return View(slots, attention, (features[:, 0],))

    def masks(self, view: View, size: tuple[int, int]) -> Masks:
        grid = view.attention.unflatten(2, view.layout[0].shape[1:])
        return F.interpolate(grid, size, mode="bilinear")

    def losses(self, frames: Frames, encode: Encode) -> dict[str, Tensor]:
        with torch.no_grad():
            views = [encode(images[:, 0]) for images in frames.images]
        return {"reconstruction": torch.stack([self._error(view) for view in views]).mean()}

    def _group(self, features: Features) -> tuple[Latents, Attention]:
        position = grid_positions(features).expand(len(features), -1, -1)
        cells = self.project(torch.cat([_normalised(features), position], -1))
        return self.attention(F.layer_norm(cells, cells.shape[2:]), torch.ones_like(cells[..., 0]))

    def _error(self, features: Features) -> Tensor:
        """The reconstruction loss. Each slot decodes every cell, and a softmax mixes the slots."""
        position = grid_positions(features)
        drawn = torch.randperm(len(position), device=position.device)[:DECODED_CELLS]
        decoded = self.decode(self._group(features)[0][:, :, None] + self.place(position[drawn]))
        mixed = (decoded[..., :1].softmax(1) * decoded[..., 1:]).sum(1)
        return F.mse_loss(mixed.float(), _normalised(features)[:, drawn])


def _normalised(features: Features) -> Cells:
    return F.layer_norm(features.flatten(2).mT.float(), features.shape[1:2])


def _mlp(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, HIDDEN),
        nn.ReLU(),
        nn.Linear(HIDDEN, HIDDEN),
        nn.ReLU(),
        nn.Linear(HIDDEN, outputs),
    )
