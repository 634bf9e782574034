"""Going on from a trained policy, and the settings that follow from the data."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from miniatures import dots, write_dots
from painted_scenes import replace_teachers
from safetensors.torch import load_file

import composer
from composer import fit
from composer.data.replay_buffer import write_replay_buffer
from composer.recipe.from_data import DataSize, account
from composer.recipe.loader import load_recipe
from composer.system.errors import InputError
from composer.training.setup import set_up
from perception.extractors.distilled.labels import Labels, aligned_with
from perception.extractors.distilled.student import DESCRIPTOR, Student

HEAD_ONLY = ["stages.world=null", "stages.finetune=null", "stages.policy.train=[head]"]
HEAD_ONLY += ["stages.policy.losses.hindsight=0", "stages.policy.optimizer.lr=1e-5"]


def weights(run):
    return load_file(Path(run, "policy/policy.safetensors"))


def test_a_run_goes_on_from_the_weights_and_the_scaling_of_another(unbroken, workshop):
    write_dots("faster.zarr", speed=2)
    fit.main(["tiny.yaml", f"init={unbroken}", "data.root=faster.zarr", *HEAD_ONLY, "--out", "on"])
    before, after = weights(unbroken), weights("on")
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed and all(name.startswith("head.") for name in changed)
    torch.testing.assert_close(after, before, atol=1e-3, rtol=0)


def test_the_limits_cover_the_old_demonstrations_and_the_new(unbroken, workshop):
    write_dots("backwards.zarr", speed=-2)
    fit.main(["tiny.yaml", f"init={unbroken}", "data.root=backwards.zarr", "--out", "on"])
    column = composer.load("on").policy.spec.envelope.action[0]
    assert (column.low, column.high, column.step) == pytest.approx((-14, 7, 2))


def test_a_shipped_recipe_takes_the_model_of_the_policy(unbroken, workshop):
    shutil.copytree(unbroken / "policy", "alone")
    short = [f"stages.{name}.steps=2" for name in ("world", "dynamics", "policy")]
    short += ["data.held_out=0", "evaluation.episodes=0", "stages.policy.batch_size=4"]
    fit.main(["lerobot", "init=alone", "data.root=dots.zarr", *short, "--out", "on"])
    old, new = (json.loads(Path(p, "policy.json").read_bytes()) for p in ("alone", "on/policy"))
    assert new["model"] == old["model"]
    assert load_recipe("on/recipe.yaml")[0].stages["policy"].optimizer.lr == 7e-4


def test_a_policy_of_the_first_format_goes_on_under_a_shipped_recipe(workshop):
    stored = Path(__file__).with_name("stored") / "format-1"
    short = [f"stages.{name}.steps=2" for name in ("world", "dynamics", "policy")]
    short += ["data.root=dots.zarr", "evaluation.episodes=0", "stages.policy.batch_size=4"]
    fit.main(["lerobot", f"init={stored}", *short, "--out", "on"])
    assert composer.load("on").policy.model == composer.load(stored).policy.model


def test_the_pairing_of_actions_with_observations_is_inherited(workshop):
    fit.main(["tiny.yaml", "data.action_offset=1", *HEAD_ONLY, "--out", "old"])
    assert set_up("lerobot", ["init=old", "data.root=dots.zarr"]).recipe.data.action_offset == 1


def test_a_new_object_gets_a_name_after_the_old_ones(workshop, monkeypatch):
    replace_teachers(monkeypatch)
    distilled = ["world.kind=distilled", "world.frames=4", "stages.world.losses.slots=1"]
    command = ["tiny.yaml", *distilled, "stages.finetune=null"]
    fit.main([*command, "world.names=[plate]", "--out", "old"])
    fit.main([*command, "world.names=[cup,plate]", "init=old", "--out", "new"])
    assert composer.load("new").policy.spec.names == ["robot", "plate", "cup"]


def test_new_labels_are_rotated_onto_the_students_descriptors():
    student, owner = Student().eval(), torch.arange(1, 17).repeat_interleave(64).view(1, 64, 16)
    images = torch.randint(256, (1, 16, 1, 3), dtype=torch.uint8).repeat_interleave(4, 1)
    images = images.expand(1, 64, 16, 3)
    with torch.no_grad():
        seen = student(images.permute(0, 3, 1, 2) / 255).descriptor[0].mean(-1).T
        known = torch.cat([torch.zeros(1, DESCRIPTOR), seen / seen.norm(dim=1, keepdim=True)])
        turned = known @ torch.linalg.qr(torch.randn(DESCRIPTOR, DESCRIPTOR)).Q
        labels = Labels(images, owner, turned, torch.zeros(17), torch.zeros(0, 3))
        torch.testing.assert_close(
            aligned_with(student, labels).descriptor, known, atol=0.01, rtol=0
        )


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("head.kind=flow", "head.kind: the policy that `init` names was trained with diffusion"),
        ("selector.k=2", "trained with 1"),
        ("data.largest_side=16", r"images of the sizes .*32, 32.*16, 16"),
        ("data.root=state.zarr", "state spans .* other units"),
        ("data.root=action.zarr", "action spans .* other units"),
    ],
)
def test_what_the_weights_cannot_serve_is_refused(unbroken, workshop, setting, message):
    for key in ("state", "action"):
        episodes = [[f | {key: 1000 * f[key]} for f in dots(n)] for n in range(4)]
        write_replay_buffer(Path(f"{key}.zarr"), episodes, {})
    with pytest.raises(InputError, match=message):
        fit.main(["tiny.yaml", f"init={unbroken}", setting, "--out", "on"])
    assert not Path("on").exists()


def test_a_missing_policy_is_blamed_on_init(workshop):
    with pytest.raises(InputError, match=r"init: .* holds no policy"):
        fit.main(["tiny.yaml", "init=nowhere"])


@pytest.mark.parametrize(
    ("size", "overrides", "horizon", "execute", "steps"),
    [
        (DataSize(40_000, 30), [], 36, 12, 3200),
        (DataSize(10_000, 10), [], 16, 4, 2400),
        (DataSize(10_000, None), ["stages.policy.batch_size=512"], 24, 8, 600),
        (DataSize(10_000, 200), ["head.horizon=20"], 20, 20, 2400),
        (DataSize(10_000, 10), ["execution.execute=24", "stages.policy.steps=5"], 24, 24, 5),
        (DataSize(10_000, 10), ["execution.delay=9"], 18, 9, 2400),
    ],
)
def test_chunks_follow_the_frame_rate_and_steps_the_size(size, overrides, horizon, execute, steps):
    recipe, sources = load_recipe("lerobot", ["data.root=x", *overrides], size)
    assert (recipe.head.horizon, recipe.execution.execute) == (horizon, execute)
    assert recipe.stages["policy"].steps == steps
    (said,) = account(sources.settings, size)
    assert ("steps=" in said) == (steps != 5)
