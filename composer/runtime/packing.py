"""Speeds up large layers for acting on a CPU. Their own weights stay as they are.

With one observation, a large layer spends its time fetching and rearranging its weights. So a
convolution runs as one matrix product. On x86, that uses a copy of the weights in half precision,
laid out for FBGEMM. The arithmetic stays in fp32.
"""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Layer = nn.Linear | nn.Conv1d | nn.Conv2d | nn.ConvTranspose1d

LEAST_WEIGHTS = 2**17
"""Smaller layers gain nothing."""
LARGEST_HALF = torch.finfo(torch.float16).max


def can_pack() -> bool:
    """Whether FBGEMM runs here. Some releases of torch call their engine "x86" on ARM too."""
    has_avx2 = torch.cpu.get_capabilities().get("avx2", False)
    return has_avx2 and torch.backends.quantized.engine in ("x86", "fbgemm")


@torch.no_grad()
def pack_large_layers(module: nn.Module) -> None:
    for layer in _large_layers(module):
        if layer.weight.is_cpu:
            layer.forward = Packed(layer)  # type: ignore[method-assign, assignment]


class Packed:
    """Stands in for a layer's `forward`, while its weights stay put and no gradient is needed."""

    def __init__(self, layer: Layer) -> None:
        self.layer, self.version = layer, layer.weight._version
        self.is_half = can_pack() and max(map(abs, layer.weight.aminmax())) < LARGEST_HALF
        if isinstance(layer, nn.ConvTranspose1d):
            matrix, bias = layer.weight.flatten(1).T, None
        else:
            # With channels last, patches are quicker to gather. But that needs a copy.
            matrix = (layer.weight.movedim(1, -1) if self.is_half else layer.weight).flatten(1)
            bias = layer.bias
        self.weights = (matrix.detach(), bias)
        if self.is_half:
            self.weights = torch.ops.quantized.linear_prepack_fp16(matrix.contiguous(), bias)

    def __call__(self, inputs: Tensor) -> Tensor:
        layer = self.layer
        is_plain = inputs.is_cpu and not (torch.is_grad_enabled() or torch.compiler.is_compiling())
        if not is_plain or layer.weight._version != self.version:
            return type(layer).forward(layer, inputs)  # type: ignore[arg-type]
        if isinstance(layer, nn.Linear):
            return self._product(inputs)
        if isinstance(layer, nn.ConvTranspose1d):
            return self._spread(layer, inputs)
        margins = [int(side) for margin in layer.padding[::-1] for side in (margin, margin)]
        patches, axes = F.pad(inputs.movedim(1, -1), (0, 0, *margins)), len(layer.stride)
        for axis in range(axes):
            patches = patches.unfold(1 + axis, layer.kernel_size[axis], layer.stride[axis])
        patches = patches.movedim(1 + axes, -1) if self.is_half else patches
        return self._product(patches.flatten(1 + axes)).movedim(-1, 1)

    def _spread(self, layer: nn.ConvTranspose1d, inputs: Tensor) -> Tensor:
        (kernel,), (stride,), margin = layer.kernel_size, layer.stride, int(layer.padding[0])
        length = (inputs.shape[2] - 1) * stride + kernel - 2 * margin
        pieces = self._product(inputs.mT).mT
        outputs = F.fold(pieces, (1, length), (1, kernel), 1, (0, margin), (1, stride))[:, :, 0]
        return outputs if layer.bias is None else outputs + layer.bias[:, None]

    def _product(self, rows: Tensor) -> Tensor:
        if not self.is_half:
            return F.linear(rows, *self.weights)
        return torch.ops.quantized.linear_dynamic_fp16(rows, self.weights)


def _large_layers(module: nn.Module) -> Iterator[Layer]:
    """The layers worth packing. A backbone's own subclasses may do more, and are left out."""
    for layer in module.modules():
        is_dense = type(layer) is nn.Linear or (
            (type(layer) is nn.Conv2d or isinstance(layer, nn.Conv1d | nn.ConvTranspose1d))
            and (layer.groups, max(layer.dilation), layer.padding_mode) == (1, 1, "zeros")
            and not isinstance(layer.padding, str)
        )
        if isinstance(layer, Layer) and is_dense and layer.weight.numel() >= LEAST_WEIGHTS:
            yield layer
