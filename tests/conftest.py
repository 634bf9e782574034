import os
import shutil
from pathlib import Path

import gymnasium
import miniatures
import numpy as np
import pytest
import torch

import composer
from composer import fit, record
from composer.evaluation import offline
from composer.parts import build_head
from composer.policy.model import Policy
from composer.policy.spec import Spec
from composer.recipe.loader import load_recipe
from perception.text import Language, TextEncoder
from skills.condition import SKILL_WIDTH, Condition, Widths

pytest_plugins = ["browser"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process trains the shared policy and tests it, while the other takes the rest."""
    for item in items:
        group = "trained" if "trained" in item.fixturenames else item.path.stem
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COMPOSER_CACHE", str(folder))
        yield folder


@pytest.fixture(autouse=True)
def short_verdicts(request, monkeypatch):
    """Most runs in tests end with a verdict that no one reads."""
    if request.path.stem != "test_offline":
        monkeypatch.setattr(offline, "DECISIONS", offline.EPISODES)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def outside_data():
    if "COMPOSER_TEST_DATA" not in os.environ:
        pytest.skip("COMPOSER_TEST_DATA does not name a folder of outside datasets")
    return Path(os.environ["COMPOSER_TEST_DATA"])


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    """One demonstration of each kind of task."""
    root = tmp_path_factory.mktemp("data") / "my démos"
    record.main(["tabletop", "--episodes", "10", "--out", str(root)])
    return root


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The bare command, at a fraction of its budget."""
    out = tmp_path_factory.mktemp("runs") / "trained"
    budget = ["data.demonstrations=250", "world.frames=32", "stages.world.steps=800"]
    budget += ["stages.dynamics.steps=300", "stages.policy.steps=1800", "augmentation.rewordings=2"]
    budget += ["evaluation.episodes=30", "evaluation.split=tune"]
    budget += [f"hardware.precision={miniatures.PRECISION}"]
    fit.main(["recipes/sdp_calvin.yaml", *budget, "evaluation.pictures=1", "--out", str(out)])
    return out


@pytest.fixture(scope="session")
def agent(trained):
    return composer.load(trained)


@pytest.fixture(scope="session")
def env():
    with gymnasium.make("composer/Tabletop-v1", split="tune") as made:
        yield made


@pytest.fixture(scope="session")
def plain_env():
    """The world of `recording` and `make_policy`, which is quick to draw."""
    with gymnasium.make("composer/Tabletop-v0", split="tune") as plain:
        yield plain


@pytest.fixture(scope="session")
def text():
    settings = load_recipe("sdp_calvin")[0].text
    return TextEncoder.pretrained(settings.words)


@pytest.fixture(scope="session")
def language_models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    miniatures.write_language_models(folder)
    return folder


@pytest.fixture(scope="session")
def small_text(language_models):
    """Overrides for runs in which the instruction's meaning does not matter."""
    return [f"text.{name}={language_models / name}" for name in ("clip", "words")]


def furnish(folder, language_models, patch):
    shutil.copytree(language_models, folder, dirs_exist_ok=True)
    miniatures.write_dots(folder / "dots.zarr")
    (folder / "tiny.yaml").write_text(miniatures.RECIPE)
    patch.chdir(folder)
    patch.setenv("COMPOSER_CACHE", str(folder / "cache"))
    return folder


@pytest.fixture
def workshop(tmp_path, language_models, monkeypatch):
    """The working folder, with `tiny.yaml`, all that it names, and a cache of its own."""
    return furnish(tmp_path, language_models, monkeypatch)


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory, language_models):
    """The run that `tiny.yaml` gives."""
    with pytest.MonkeyPatch.context() as patch:
        folder = furnish(tmp_path_factory.mktemp("unbroken"), language_models, patch)
        fit.main(["tiny.yaml", "--out", "run"])
    return folder / "run"


@pytest.fixture(scope="session")
def tiny(small_text):
    """Overrides that make a run take seconds. Colour slots need no teachers."""
    settings = "encoder.size=32 encoder.stages=1 router.width=32 router.layers=1 head.width=32"
    settings += " head.blocks=1 stages.world.steps=2 stages.world.batch_size=2"
    settings += " stages.dynamics.steps=2 stages.dynamics.batch_size=2"
    settings += " world.kind=colour world.slots=14 world.coverage=0.2"
    settings += " stages.policy.steps=4 stages.policy.batch_size=4 evaluation.pictures=0"
    return [*settings.split(), "evaluation.episodes=1", *small_text]


class StubText:
    """Stands in for the language models where their meaning does not matter."""

    def __call__(self, texts):
        rows = [np.random.default_rng(sum(map(ord, t))).normal(size=(4, 8)) for t in texts]
        words = torch.tensor(np.array(rows), dtype=torch.float32)
        return Language(words[:, 0], words, torch.ones(len(texts), 4, dtype=torch.bool))

    def to(self, device):
        return self


@pytest.fixture
def stub_text():
    return StubText()


@pytest.fixture
def make_policy(tiny):
    """An untrained policy for the plain tabletop's shapes, and its recipe."""

    def make(*overrides, recipe="sdp_calvin", sizes=None, names=()):
        keys = {text.partition("=")[0] for text in overrides}
        if "world.kind" in keys:
            keys.add("world.coverage")
        settings = [text for text in tiny if text.partition("=")[0] not in keys]
        if recipe == "sdp_joint":
            absent = ("stages.world", "stages.dynamics")
            settings = [text for text in settings if not text.startswith(absent)]
        loaded, _ = load_recipe(recipe, [*settings, *overrides])
        sizes = sizes or {"static": (128, 128), "wrist": (64, 64)}
        spec = Spec(
            cameras={camera: sizes[camera] for camera in loaded.data.cameras},
            state=15,
            action=7,
            history=loaded.execution.history,
            switches=(6,),
            action_limit=1,
            skills=loaded.skill_names,
            names=list(names),
            sentence_width=8,
            word_width=8,
            can_plan=loaded.can_plan,
        )
        torch.manual_seed(0)
        policy = Policy(loaded.model, spec, saved_encoder={})
        policy.router.set_prompts(torch.randn(8, 2, 8))
        return policy, loaded

    return make


@pytest.fixture
def make_head():
    """A small head with actions of two columns, from settings such as "kind=flow trunk=mlp"."""

    def make(settings=""):
        pairs = (word.split("=") for word in f"width=32 blocks=1 {settings}".split())
        overrides = [f"head.{key}={value}" for key, value in dict(pairs).items()]
        recipe, _ = load_recipe("sdp_calvin", [*overrides, "execution.execute=1"])
        return build_head(recipe.head, Widths(action=2, state=5, tokens=3, context=32)).eval()

    return make


@pytest.fixture
def condition():
    """For the heads of `make_head`. Each sample has another skill."""

    def make(batch):
        tokens, state = torch.randn(batch, 3, 32), torch.randn(batch, 5)
        return Condition(tokens, state, torch.randn(8, SKILL_WIDTH), torch.eye(8)[:batch])

    return make


@pytest.fixture
def teach():
    def fit_to(head, given, target, steps):
        optimizer = torch.optim.Adam(head.parameters(), 1e-2, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
        valid = torch.ones(target.shape[:2], dtype=torch.bool)
        for _ in range(steps):
            optimizer.zero_grad()
            head.loss(given, target, valid)["action"].backward()
            optimizer.step()
            schedule.step()

    return fit_to
