"""The manual's links resolve, its recipes are valid, and its Python examples run.

Each example gets a fresh process, since the order of imports matters.
"""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import gymnasium
import pytest
import torch
from lerobot_files import write_v3

from composer.policy.weights import save_policy
from composer.recipe.loader import load_recipe
from perception.text import TextEncoder

ROOT = Path(__file__).resolve().parents[1]
PAGES = {
    page: page.read_text(encoding="utf-8")
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
}


def code_blocks(language):
    return {
        f"{page.stem}-{number}": code
        for page, text in PAGES.items()
        for number, code in enumerate(
            re.findall(f"^```{language}\n(.*?)^```", text, re.S | re.M), 1
        )
    }


EXAMPLES = code_blocks("python")
RECIPES = {name: code for name, code in code_blocks("yaml").items() if code.startswith("extends:")}
OWN_SIMULATOR = """
import os, sys
if sys.platform == "linux" and not os.environ.get("DISPLAY"):
    os.environ.setdefault("MUJOCO_GL", "egl")
import mujoco
scene = mujoco.MjModel.from_xml_string("<mujoco><worldbody><geom size='1'/></worldbody></mujoco>")
def draw():
    with mujoco.Renderer(scene, 16, 16) as renderer:
        renderer.update_scene(mujoco.MjData(scene))
        renderer.render()
"""
# What a fragment takes for granted. Whole examples run as they stand.
CONTEXT = OWN_SIMULATOR + "draw()\nimport composer, gymnasium\nrun = 'runs/any'\n"
KERNEL = """
import triton, triton.language as tl
from triton.backends.compiler import GPUTarget
@triton.jit
def clear(x):
    tl.store(x + tl.arange(0, 16), 0.0)
source = triton.compiler.ASTSource(clear, {"x": "*fp32"})
assert triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"]
"""


def run_fresh(script, folder):
    (folder / "example.py").write_text(script, encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "-X", "faulthandler", "example.py"],
        cwd=folder,
        env=os.environ | {"HF_HUB_OFFLINE": "1", "TRITON_CACHE_DIR": str(folder / "kernels")},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr


def write_run(folder, make_policy, script):
    """An untrained policy, which takes the images of the world that the script makes."""
    policy, recipe = make_policy("head.horizon=8")  # Long enough for a delay.
    if world := re.search(r'gymnasium\.make\("(.+?)"', script):
        with gymnasium.make(world[1]) as env:
            images = env.observation_space["images"]
        sizes = {camera: images[camera].shape[:2] for camera in policy.spec.cameras}
        policy.spec = policy.spec.model_copy(update={"recorded": sizes})
    policy.set_envelope(policy.spec.bounds, torch.zeros(0, policy.spec.word_width))
    text = TextEncoder.pretrained(recipe.text.words)
    folder.mkdir(parents=True)
    save_policy(policy, text, folder / "policy")


def prose(page):
    return re.sub(r"^```.*?^```", "", PAGES[page], flags=re.S | re.M)


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_within_the_project_resolves(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)(.+?)\)", prose(page)):
        file, _, anchor = link.partition("#")
        target = (page.parent / file).resolve() if file else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_readme_lists_every_page():
    pages = {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")}
    assert pages <= set(re.findall(r"^\| \[.+?\]\((.+?)\)", PAGES[ROOT / "README.md"], re.M))


def test_the_readmes_search_words_are_in_the_files_that_it_names():
    rows = re.findall(r"\| `(.+?)` \| \[.+?\]\((.+?\.py)\) \|", PAGES[ROOT / "README.md"])
    assert len(rows) >= 3
    for words, file in rows:
        assert words in (ROOT / file).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", RECIPES)
def test_an_example_recipe_is_valid(name, tmp_path):
    (path := tmp_path / "example.yaml").write_text(RECIPES[name], encoding="utf-8")
    recipe, _ = load_recipe(path, ["data.root=demonstrations"])
    assert recipe.stages


def test_the_examples_are_found():
    assert RECIPES
    assert any("composer.load" in code and "gymnasium.make" in code for code in EXAMPLES.values())


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs_in_a_fresh_process(name, make_policy, tmp_path):
    script = code = EXAMPLES[name]
    if "openpi_client" in code:
        compile(code, name, "exec")
        pytest.skip("it needs openpi's client and a running server")
    if "composer.train" in code:
        compile(code, name, "exec")
        pytest.skip("it trains a whole policy; test_python.py makes these calls on a tiny one")
    if not re.search(r"^(import|from) ", code, re.M):
        script = CONTEXT + code
    if re.search(r"\brun\b|runs/", re.sub("#.*", "", code)):
        write_run(tmp_path / re.findall(r"runs/\w+", script)[-1], make_policy, code)
    if dataset := re.search(r'open_dataset\("(.+?)"', code):
        write_v3(tmp_path / dataset[1], lengths=[12] * 4)
    run_fresh(script, tmp_path)


@pytest.mark.skipif(not find_spec("triton"), reason="triton is not installed")
@pytest.mark.parametrize("order", ["draw composer triton", "composer triton draw"])
def test_triton_compiles_for_a_gpu_before_or_after_drawing(order, tmp_path):
    steps = {
        "draw": "draw()",
        "composer": "import composer\nassert not {'torch', 'triton'} & sys.modules.keys()",
        "triton": KERNEL,
    }
    run_fresh("\n".join([OWN_SIMULATOR, *map(steps.get, order.split()), "draw()"]), tmp_path)
