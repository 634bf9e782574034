"""A training step neither waits for an accelerator nor uses float64, which MPS lacks.

No accelerator is needed. The meta device stands in for one: its tensors have no values, so any
operation that would read one back fails. This shows what is asked of a device, and not its speed.
"""

from contextlib import nullcontext

import pytest
import torch
from scipy.optimize import linear_sum_assignment
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.data import default_convert

import composer
from composer.data.cache import FrameCache
from composer.training.batches import Batches
from composer.training.frozen import Sentences
from composer.training.losses import dynamics_losses, extractor_losses, policy_losses
from perception.assignment import assign_on_device
from perception.extractors.distilled.labels import Labels
from perception.extractors.distilled.student import DESCRIPTOR

ALL_LOSSES = (
    "stages.policy.losses={slots: 1, forecast: 1, entropy: 1, information: 1, progress: 1}",
    "stages.policy.train=[world, selector, router, head]",
)


class NoFloat64OrCopies(TorchDispatchMode):
    """A copy from the host blocks until the device has finished all its queued work."""

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        result = operation(*arguments, **(named or {}))
        tensors = [x for x in tree_leaves((arguments, result)) if isinstance(x, torch.Tensor)]
        if any(tensor.is_meta for tensor in tensors):
            assert not any(tensor.is_cpu and tensor.ndim for tensor in tensors), operation
            assert not any(x.dtype == torch.float64 for x in tensors if x.is_meta), operation
        return result


class NoListsOnDevice(TorchFunctionMode):
    """Lists that become tensors on the device are copied too, before any dispatch."""

    def __torch_function__(self, function, types, arguments=(), named=None):
        result, name = function(*arguments, **(named or {})), function.__name__
        if name in ("tensor", "new_tensor"):
            assert not result.is_meta, name
        if name in ("__getitem__", "__setitem__") and arguments[0].is_meta:
            index = arguments[1] if isinstance(arguments[1], tuple) else [arguments[1]]
            assert not any(isinstance(part, list | tuple) for part in index), name
        return result


@pytest.mark.parametrize(
    "settings",
    [
        "head.kind=flow stages.policy.losses.next_frame=1 world.scenes=2 world.skew=true",
        "world.kind=distilled world.cameras=2 router.foresight=true world.neighbours=2",
        "router.octaves=2 router.endings=true",
        "world.kind=slot_attention head.kind=shortcut head.trunk=mlp execution.history=2",
        "selector.kind=global head.kind=act encoder.readout=grid",
        "selector.kind=random head.trunk=unet head.schedule=edm world.grouping=textbook",
    ],
)
def test_a_training_step_never_waits_and_has_no_float64(
    make_policy, recording, stub_text, monkeypatch, settings
):
    small = ["data.cameras=[static, wrist]", "world.slots=3", "world.forecast_steps=2"]
    policy, recipe = make_policy(*small, *ALL_LOSSES, *settings.split(), names=["robot", "cup"])
    frames, stage = FrameCache(composer.open_dataset(recording), ["static", "wrist"]), recipe.stages
    sentences = Sentences(stub_text, frames.instructions)
    batch = default_convert(Batches(policy, stage["policy"], frames, sentences, [0], None)[0])
    assert not any(part.dtype == torch.float64 for part in tree_leaves(batch))
    batch, policy = tree_map(lambda part: part.to("meta"), batch), policy.to("meta").train()
    if recipe.world.kind == "distilled":
        owner, extractor = torch.zeros(1, 8, 8).int(), policy.vision.world_model.extractor
        tables = torch.zeros(2, DESCRIPTOR), torch.tensor([-1, 0]), torch.zeros(2, 3)
        extractor.labels = Labels(torch.zeros(1, 8, 8, 3).byte(), owner, *tables).to("meta")
        extractor.trains_steadier = True
    # Torch has neither of these for the meta device.
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    monkeypatch.setattr(torch, "_sample_dirichlet", torch.rand_like)

    def step():
        losses = policy_losses(policy, batch, stage["policy"].losses.weights, 0.5)[0]
        if policy.vision.slot_count:
            losses |= extractor_losses(policy, batch["pairs"])
            losses |= dynamics_losses(policy, batch["clip"], 0.5)
        return losses

    step()  # Constants may move to the device once.
    with NoListsOnDevice(), NoFloat64OrCopies():
        losses = step()
    assert "action" in losses and all(loss.is_meta for loss in losses.values())


@pytest.mark.parametrize("size", [1, 2, 5, 16, 33])
def test_the_devices_assignment_is_as_cheap_as_scipys_and_the_same_where_that_is_unique(size):
    plain = torch.randn(30, size, size)
    present = torch.rand(2, 30, size) < 0.6
    with_empty_slots = plain * (present[0, :, :, None] & present[1, :, None])
    long_paths = torch.arange(size)[:, None] * torch.arange(size).expand(2, 1, -1) / size
    for costs in (plain, with_empty_slots, plain.round(), long_paths, 0 * plain):
        ours = assign_on_device(costs)
        theirs = torch.tensor([linear_sum_assignment(table)[1].tolist() for table in costs])
        assert torch.equal(ours.sort().values, torch.arange(size).expand_as(ours))
        totals = (costs.double().gather(2, found[..., None]).sum(1) for found in (ours, theirs))
        torch.testing.assert_close(*totals, atol=1e-5, rtol=0)
        assert costs is not plain or torch.equal(ours, theirs)
