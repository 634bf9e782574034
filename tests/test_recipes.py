import subprocess
import sys

import pytest

from composer import fit
from composer.recipe.layers import SHIPPED
from composer.recipe.loader import load_recipe, to_yaml
from composer.system.errors import InputError


def write(folder, text, name="mine.yaml"):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


@pytest.mark.parametrize("path", sorted(SHIPPED.glob("*.yaml")), ids=lambda path: path.stem)
def test_a_resolved_recipe_reads_back_the_same(path, tmp_path):
    needed = ["init=trained"] * (path.stem == "improve")
    recipe, _ = load_recipe(path, ["data.root=some where/é: #1", *needed])
    again, _ = load_recipe(write(tmp_path, to_yaml(recipe)))
    assert again == recipe
    assert list(again.stages) == list(recipe.stages)


@pytest.mark.parametrize("name", ["sdp_calvin", "recipes/sdp_calvin.yaml"])
def test_shipped_recipes_resolve_from_any_folder(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert list(load_recipe(name)[0].stages) == ["world", "dynamics", "policy"]


def test_the_small_settings_apply_only_without_data():
    small, large = load_recipe("sdp_calvin")[0], load_recipe("sdp_calvin", ["data.root=x"])[0]
    assert small.head.width < large.head.width
    assert small.data.demonstrations and large.data.demonstrations is None


def test_a_child_beats_its_parent_and_an_override_beats_both(tmp_path):
    write(tmp_path, "extends: sdp_calvin\nhead: {width: 64, blocks: 5}\n", "parent.yaml")
    child = write(tmp_path, "head:\n  blocks: 6\n  rank: 4\nextends: parent.yaml\n")
    head = load_recipe(child, ["head.rank=2"])[0].head
    assert (head.width, head.blocks, head.rank) == (64, 6, 2)


def test_changing_a_kind_keeps_the_shared_keys_and_drops_the_rest():
    before = load_recipe("sdp_calvin")[0]
    after = load_recipe("sdp_calvin", ["head.kind=act", "selector.kind=random"])[0]
    assert (after.head.kind, after.head.width) == ("act", before.head.width)
    assert after.selector.k == before.selector.k
    assert not hasattr(after.head, "steps")


@pytest.mark.parametrize("order", [1, -1])
def test_a_typed_key_that_the_new_kind_lacks_is_refused(order):
    with pytest.raises(InputError, match=r"unknown key 'head\.steps'"):
        load_recipe("sdp_calvin", ["head.steps=2", "head.kind=act"][::order])


def test_a_colour_key_under_the_default_kind_names_the_kind_to_set(tmp_path):
    path = write(tmp_path, "extends: sdp_calvin\nworld: {coverage: 0.3}\n")
    with pytest.raises(InputError, match=r"mine.yaml:2: .*'world\.coverage'.*world\.kind: colour"):
        load_recipe(path)
    path = write(tmp_path, "extends: sdp_calvin\nworld: {kind: colour, coverage: 0.3}\n")
    assert load_recipe(path)[0].world.coverage == 0.3


def test_colour_losses_alone_are_refused_under_the_default_kind():
    with pytest.raises(InputError, match=r"stages\.world\.losses: .*world\.kind=colour"):
        load_recipe("sdp_calvin", ["stages.world.losses={slots: 0, affinity: 1}"])


def test_a_section_with_its_lines_commented_out_changes_nothing(tmp_path):
    path = write(tmp_path, "extends: sdp_calvin\nhead:\n  # kind: flow\nwithout_data:\n")
    assert load_recipe(path)[0] == load_recipe("sdp_calvin")[0]


def test_null_removes_a_stage():
    assert list(load_recipe("sdp_joint")[0].stages) == ["policy"]


def test_skills_are_numbered_unless_a_loss_ties_their_names_to_motion():
    assert load_recipe("sdp_calvin")[0].skill_names[0] == "roll"
    assert (
        load_recipe("sdp_calvin", ["stages.policy.losses.skill=0"])[0].skill_names[0] == "skill 0"
    )


def test_a_file_as_windows_saves_it_reads_the_same(tmp_path):
    text = "extends: sdp_calvin\nstages:\n  policy:\n    optimizer: {lr: 1e-4}\n"
    (tmp_path / "windows.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    recipe = load_recipe(tmp_path / "windows.yaml")[0]
    assert recipe == load_recipe(write(tmp_path, text))[0]
    assert recipe.stages["policy"].optimizer.lr == 1e-4


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("head:\n  widht: 64\n", r"mine.yaml:3: unknown key 'head.widht'. Did you mean 'width'"),
        ("haed: {}\n", r"mine.yaml:2: unknown key 'haed'. Did you mean 'head'"),
        ("seed: 1\nseed: 2\n", r"mine.yaml:3: the key 'seed' is repeated"),
        ("head: {kind: flwo}\n", r"mine.yaml:2: unknown head.kind 'flwo'. Did you mean 'flow'"),
        ("head: flow\n", r"mine.yaml:2: head cannot be 'flow'. .*keys of its own"),
        ("selector: {k: 99}\n", r"mine.yaml:2: selector.k: .*raise world.slots"),
        ("head: {horizon: 2}\n", r"mine.yaml:2: execution.execute: .*raise head.horizon"),
        ("head: {trunk: unet, causal: true}\n", r"mine.yaml:2: head.causal: only"),
        ("augmentation: {mirror: up_down}\n", r"mine.yaml:2: .*augmentation.points"),
        ("stages:\n  policy:\n    steps: -1\n", r"mine.yaml:4: stages.policy.steps cannot be -1"),
        ("stages:\n  polcy: {steps: 3}\n", r"mine.yaml:3: .*stages.polcy.*Did you mean 'policy'"),
        ("stages: {world: {train: [head]}}\n", r"mine.yaml:2: .*no loss trains 'head'"),
        ("stages: {world: {losses: {forcast: 1}}}\n", r"Did you mean 'forecast'"),
        ("router: {skills: [{name: a, colums: [0]}]}\n", r"mine.yaml:2: .*Did you mean 'columns'"),
        ("evaluation: {episodes: true}\n", r"evaluation.episodes cannot be True"),
        ("head: [1\n", r"mine.yaml:\d: not valid YAML"),
        ("seed: !!python/object/apply:os.getpid []\n", r"mine.yaml:2: seed cannot be"),
    ],
)
def test_a_fault_is_named_with_its_place(text, expected, tmp_path):
    with pytest.raises(InputError, match=expected):
        load_recipe(write(tmp_path, "extends: sdp_calvin\n" + text))


def test_a_loop_of_extends_is_refused(tmp_path):
    with pytest.raises(InputError, match="extends itself"):
        load_recipe(write(tmp_path, "extends: mine.yaml\n"))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["sdp_calvin", "head.knid=flow"], "override 'head.knid=flow'"),
        (["sdp_calvin", "seed=1", "seed=2"], "repeated"),
        (["sdp_calvin", "data.root=no/such/folder"], "no/such/folder'. Name the folder"),
        (["sdp_calvin", "data.root=."], "not a known kind of dataset"),
        (["sdp_calvin", "data.root="], "data.root cannot be ''"),
        (["sdp_calvin", "data.cameras=[statik]"], "Did you mean 'static'"),
        (["sdp_calvin", "router.skills=calvn"], "Did you mean 'calvin'?"),
        (["sdp_calvn"], "Did you mean 'sdp_calvin'"),
        (["pusht"], "Add data.root=PATH"),
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(arguments, expected, tmp_path, monkeypatch):
    monkeypatch.setenv("COMPOSER_CACHE", str(tmp_path / "cache"))
    command = [sys.executable, "-m", "composer.fit", *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert expected in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["sdp_calvin", "actions.relative_to=[0, 1]"], "2 entries, and the action has 7"),
        (["obstacle", "actions.relative_to=[2]"], "no column 2"),
        (["sdp_calvin", "augmentation.shift=4"], "goes through slots"),
        (["obstacle", "evaluation.texture=true"], "no such option"),
        (["obstacle", "data.record=obstacel"], "Did you mean 'obstacle'"),
        (["obstacle", "--reuse", "nowhere"], "holds no run"),
    ],
)
def test_a_setting_that_does_not_fit_the_data_is_refused(arguments, expected):
    with pytest.raises(InputError, match=expected):
        fit.main([*arguments, "--check"])


def test_a_wrong_model_name_is_refused_before_anything_is_written(workshop):
    with pytest.raises(InputError, match=r"override 'encoder\.name=resnet81': encoder:"):
        fit.main(["tiny.yaml", "encoder.kind=timm", "encoder.name=resnet81"])
    assert not (workshop / "runs").exists() and not (workshop / "cache").exists()


def test_check_prints_the_recipe_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    fit.main(["sdp_calvin", "--check", "head.kind=flow"])
    assert not list(tmp_path.iterdir())
    assert load_recipe(write(tmp_path, capsys.readouterr().out))[0].head.kind == "flow"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_paths_with_spaces_a_tilde_and_accents_are_found(
    recording, tmp_path, monkeypatch, encoding
):
    monkeypatch.setenv("HOME", str(recording.parent))
    (folder := tmp_path / "mes récettes").mkdir()
    text = f"extends: sdp_calvin\r\ndata:\r\n  root: ~/{recording.name}  # à moi\r\n"
    (folder / "père 1.yaml").write_bytes(text.encode(encoding))
    (folder / "fils.yml").write_bytes("extends: père 1.yaml".encode(encoding))
    clean = load_recipe("sdp_calvin", [f"data.root={recording}"])[0]
    assert load_recipe(folder / "fils.yml")[0] == clean
    assert load_recipe("sdp_calvin", [f"data.root=~/{recording.name}"])[0] == clean
