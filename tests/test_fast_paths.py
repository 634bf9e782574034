"""Each quicker way gives what the plain one gives."""

import copy
from copy import deepcopy
from functools import partial

import pytest
import torch
from torch import nn

from composer.runtime.packing import Packed, can_pack, pack_large_layers
from composer.training.compilation import compiled
from skills.condition import Condition
from skills.layers import EncoderLayer
from skills.trunks.winograd import TimeConvolution

HEADS = ["kind=diffusion", "schedule=edm trunk=unet", "kind=flow trunk=mlp", "kind=shortcut"]
HEADS += ["kind=act spread=1", "kind=regression causal=true"]


@pytest.mark.parametrize("time", [16, 18])
def test_winograds_convolution_is_the_plain_one_with_its_gradients(time):
    layer, signal = TimeConvolution(256, 24), torch.randn(16, 256, time, requires_grad=True)
    pull, found = torch.randn(16, 24, time), []
    for output in (layer(signal), nn.Conv1d.forward(layer, signal)):
        found.append([output, *torch.autograd.grad(output, [signal, *layer.parameters()], pull)])
    for quick, plain in zip(*found, strict=True):
        assert (quick - plain).abs().max() < 1e-4 * plain.std()
    assert not torch.equal(found[0][0], found[1][0])


@pytest.mark.parametrize("is_half", {False, can_pack()})
@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (partial(nn.Linear, 512, 300), (2, 5, 512)),
        (partial(TimeConvolution, 256, 128), (2, 256, 7)),
        (partial(nn.Conv1d, 256, 256, 3, stride=2, padding=1), (1, 256, 8)),
        (partial(nn.ConvTranspose1d, 256, 130, 4, stride=2, padding=1), (2, 256, 5)),
        (partial(nn.Conv2d, 128, 128, (3, 5), (2, 1), (1, 2), bias=False), (2, 128, 7, 6)),
    ],
)
def test_a_packed_layer_gives_the_same_until_its_weights_change(make, shape, is_half, monkeypatch):
    monkeypatch.setattr("composer.runtime.packing.can_pack", lambda: is_half)
    layer, inputs = make(), torch.randn(shape)
    rounded, weights = deepcopy(layer), layer.weight.clone()
    rounded.weight.data.copy_(weights.half() if is_half else weights)
    pack_large_layers(layer)
    assert isinstance(layer.forward, Packed) and layer(inputs).requires_grad
    assert torch.equal(layer.weight, weights)
    with torch.no_grad():
        torch.testing.assert_close(layer(inputs), rounded(inputs), atol=2e-5, rtol=0)
        layer.weight.zero_()
        assert torch.equal(layer(inputs), layer(2 * inputs))


def test_leaving_out_padding_and_unwanted_tokens_changes_no_other():
    layer, tokens = EncoderLayer(32), torch.randn(2, 60, 32)
    visible = (torch.arange(60) < torch.tensor([[60], [9]]))[:, None]
    together = layer(tokens, visible)
    torch.testing.assert_close(together[:1], layer(tokens[:1]))
    torch.testing.assert_close(together[1:, :9], layer(tokens[1:, :9]))
    torch.testing.assert_close(layer(tokens, visible, wanted=1), together[:, :1])


@pytest.mark.parametrize("settings", HEADS)
def test_sampling_never_needs_a_value_on_the_host(make_head, condition, settings):
    """As a CUDA graph demands. Meta tensors have no values, and mix with no others."""
    head, given = make_head(settings).to("meta"), Condition(*(x.to("meta") for x in condition(1)))
    assert head.sample(given, torch.empty(1, 4, 2, device="meta")).shape == (1, 4, 2)


def test_the_compiled_regions_are_whole_graphs(make_head, condition, monkeypatch):
    graphs, head, given = [], make_head("kind=act blocks=2").train(), condition(2)

    def backend(graph, _):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend, fullgraph=True))
    plain, noise = copy.deepcopy(head), torch.randn(2, 4, 2)
    with compiled(head):
        torch.testing.assert_close(head.sample(given, noise), plain.sample(given, noise))
    head.sample(condition(3), torch.randn(3, 4, 2))
    assert len(graphs) == 1
