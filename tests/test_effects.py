"""No setting that a user asks for silently does nothing."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from transformers import BitImageProcessor, Dinov2Config, Dinov2Model

from composer import fit
from composer.recipe.effects import require_effect
from composer.recipe.layers import SHIPPED
from composer.recipe.loader import load_recipe, to_yaml
from composer.recipe.model import Model
from composer.system.errors import InputError
from composer.training.checkpoints import stage_key
from composer.training.stage import StageModule

SKILLS = "router.skills=[{name: slide, columns: [0]}, {name: rise, columns: [1], sign: 1}]"
DINO = "encoder.name=vit_small_patch14_dinov2.lvd142m"
RECIPES = [path.stem for path in sorted(SHIPPED.glob("*.yaml"))]


def loaded(name, *overrides):
    return load_recipe(name, ["data.root=x", *overrides])[0]


def notes(name, *overrides, cameras=("top", "wrist")):
    needed = ["init=trained"] * (name == "improve")
    recipe, sources = load_recipe(name, ["data.root=x", *needed, *overrides])
    return require_effect(recipe, sources, recipe.data.cameras or cameras)


def test_listing_skills_is_enough_to_have_them_taught_and_named():
    recipe = loaded("lerobot", SKILLS)
    assert recipe.skill_names == ["slide", "rise"]
    assert [stage.losses.skill for stage in recipe.stages.values()] == [0, 0, 0.02]
    assert (
        loaded("lerobot", SKILLS, "stages.policy.losses.skill=1").stages["policy"].losses.skill == 1
    )


@pytest.mark.parametrize(
    "overrides",
    [
        ["stages.policy.losses.skill=0", SKILLS],
        ["encoder.kind=timm", DINO, "encoder.stages=1", "encoder.views=[8]"],
    ],
)
def test_an_explicit_value_stands_and_a_stored_recipe_keeps_its_checkpoint_names(
    overrides, tmp_path
):
    recipe = loaded("lerobot", *overrides)
    assert recipe.skill_names[0] == "skill 0"
    assert recipe.encoder.views and getattr(recipe.encoder, "stages", 1) == 1
    (stored := tmp_path / "recipe.yaml").write_text(to_yaml(recipe))
    again, stage = loaded(stored), recipe.stages["policy"]
    assert stage_key(again, again.stages["policy"], "") == stage_key(recipe, stage, "")
    assert len(notes(stored)) <= 1


def test_a_newly_named_backbone_does_not_inherit_the_old_ones_keys():
    assert loaded("sdp_calvin", DINO).encoder.stages is None
    assert loaded("lerobot", "encoder.kind=timm", DINO).encoder.stages is None
    assert loaded("sdp_calvin", "encoder.name=resnet34").encoder.stages == 4
    assert loaded("sdp_calvin", "encoder.kind=transformers").encoder.name == "facebook/dinov2-small"
    assert loaded("sdp_paper", "encoder.kind=timm").encoder.name == "resnet50.a1_in1k"
    for setting in ("world.cameras=1", "selector.kind=global"):
        assert loaded("lerobot", "encoder.kind=transformers", setting).uses_encoder(["a", "b"])


@pytest.mark.parametrize(
    ("recipe", "overrides", "remedy"),
    [
        ("lerobot", "encoder.kind=transformers", "world.cameras=1"),
        ("lerobot", "encoder.kind=timm", "world.kind=slot_attention"),
        ("lerobot", "selector.kind=global encoder.widths=[4]", "Change encoder.views"),
        ("lerobot", "world.kind=slot_attention encoder.readout=grid", "dense features"),
        ("lerobot", "augmentation.shift=2", "goes through slots"),
        ("act", "router.foresight=true", "selector.kind=topk"),
        ("act", "execution.magnify=2", "selector.kind=topk"),
        ("act", "world.slots=20", "selector.kind=topk"),
        ("act", "stages.policy.losses.forecast=1", "selector.kind=topk"),
        ("act", "head.rank=4", "head.conditioning=lora"),
        ("act", "execution.noise=0.5", "draws no samples"),
        ("act", "stages.policy.losses.orthogonality=1", "only one skill"),
        ("lerobot", "head.trunk=unet head.rank=4", "no LoRA"),
        ("diffusion_policy", "head.expansion=4", "head.width"),
        ("diffusion_policy", "router.expansion=4", "raise router.layers"),
        ("metaworld", "stages.policy.losses.entropy=1", "selector.kind=topk"),
        ("lerobot", "stages.world.losses.affinity=1", "world.kind=colour"),
        ("lerobot", "stages.policy.losses.forecast=1", "stages.policy.train"),
        ("lerobot", "router.skills=8 router.swaps=0.5", "loss 'skill'"),
        ("lerobot", "stages.dynamics=null router.foresight=true", "loss 'forecast'"),
        ("pusht", "selector.order=time", "loss 'hindsight'"),
        ("pusht", "world.grouping=textbook world.smallest=0.1", "world.grouping=affinity"),
        ("pusht", "augmentation.mirror=null augmentation.points.extent=9", "neither mirrored"),
        ("lerobot", "text.clip=. text.clip_weights=laion", "its own weights"),
        ("lerobot", "checkpoint.episodes=5", "checkpoint.best_of"),
        ("lerobot", "data.demonstrations=5", "data.fraction"),
    ],
)
def test_a_setting_without_effect_is_refused_with_its_place_and_remedy(recipe, overrides, remedy):
    with pytest.raises(InputError, match="has no effect") as refusal:
        notes(recipe, *overrides.split())
    assert str(refusal.value).startswith(f"override '{overrides.split()[-1]}'")
    assert remedy in str(refusal.value)


def test_a_key_in_a_file_is_refused_by_its_line_and_a_swap_of_that_file_is_not(tmp_path):
    (mine := tmp_path / "mine.yaml").write_text("extends: act\nhead: {rank: 4}\n")
    with pytest.raises(InputError, match=r"mine\.yaml:2: head\.rank: it has no effect"):
        notes(mine)
    mine.write_text("extends: lerobot\nhead: {rank: 4}\n")
    assert not notes(mine)
    assert notes(mine, "head.conditioning=film") == [
        "head.rank will have no effect, since this head has no LoRA weights."
    ]


def test_an_override_that_a_later_one_or_the_data_sets_aside_gets_a_note():
    (note,) = notes("lerobot", "world.slots=20", "router.foresight=true", "selector.kind=global")
    assert note.startswith("world.slots, router.foresight will have no effect")
    assert "no camera" in notes("lerobot", "world.frames=4", cameras=[])[0]
    assert not notes("act", "router.foresight=false", "execution.noise=0")


@pytest.mark.parametrize("recipe", RECIPES)
def test_one_override_still_makes_a_fair_swap(recipe):
    for swap in ("selector.kind=global", "selector.kind=all", "head.kind=act", "head.trunk=unet"):
        assert not notes(recipe, swap)


def test_a_run_uses_the_encoder_and_the_skills_that_it_is_given(workshop, small_text):
    sizes = {"hidden_size": 8, "num_attention_heads": 1, "num_hidden_layers": 1, "patch_size": 16}
    Dinov2Model(Dinov2Config(**sizes)).save_pretrained("dino")
    BitImageProcessor().save_pretrained("dino")
    command = ["lerobot", "data.root=dots.zarr", "data.held_out=0", *small_text, SKILLS]
    command += ["encoder.kind=transformers", "encoder.name=dino", "--out", "run"]
    with pytest.raises(InputError, match=r"encoder\.kind: it has no effect"):
        fit.main(command)
    assert not Path("run").exists()

    budget = ["stages.policy.steps=2", "stages.policy.batch_size=2", "evaluation.episodes=0"]
    fit.main([*command, "selector.kind=global", *budget])
    assert json.loads(Path("run/policy/policy.json").read_bytes())["spec"]["skills"][1] == "rise"
    weights = load_file("run/policy/policy.safetensors")
    assert weights["vision.dense.readouts.0.detect.0.weight"].shape[1] == sizes["hidden_size"]
    assert not any(name.startswith("vision.dense.encoders") for name in weights)


def test_a_run_refuses_too_large_a_model_and_writes_nothing(workshop):
    with pytest.raises(InputError, match="weights or more"):
        fit.main(["tiny.yaml", "head.width=16384", "head.blocks=99", "--out", "run"])
    assert not Path("run/recipe.yaml").exists()


def test_a_checkpoint_whose_stage_listed_an_unused_encoder_is_trained_on(workshop, monkeypatch):
    command = ["tiny.yaml", "selector.kind=global", "encoder.views=[4]", "stages.finetune=null"]
    command += ["stages.policy.train=[encoder, router, head]", "--out", "run"]
    step = StageModule.training_step

    def until_step_five(module, batch):
        if module.global_step == 5:
            raise InterruptedError
        return step(module, batch)

    with monkeypatch.context() as released, pytest.raises(InterruptedError):
        released.setattr(Model, "uses_encoder", lambda *_: True)
        released.setattr(StageModule, "training_step", until_step_five)
        fit.main(command)
    (saved,) = Path("run/checkpoints").glob("*.ckpt")
    assert any("vision.encoder" in name for name in torch.load(saved)["state_dict"])
    fit.main([*command, "--resume"])
    assert torch.load(saved)["global_step"] == 8
