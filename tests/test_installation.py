import os
import subprocess
import sys
from pathlib import Path

import pytest

import composer

ROOT = Path(composer.__file__).parents[1]


def command(*words, folder, **variables):
    environment = os.environ | variables
    run = [sys.executable, "-m", *words]
    return subprocess.run(run, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("foreign", ["skills.py", "perception/__init__.py"])
def test_a_package_that_hides_ours_is_named(tmp_path, foreign):
    (tmp_path / foreign).parent.mkdir(exist_ok=True)
    (tmp_path / foreign).touch()
    done = command("composer.fit", "sdp_calvin", "--check", folder=tmp_path)
    assert done.returncode == 2 and f"{tmp_path / foreign} hides" in done.stderr


def test_a_folder_of_data_with_such_a_name_does_no_harm(tmp_path):
    (tmp_path / "skills").mkdir()
    assert command("composer.fit", "sdp_calvin", "--check", folder=tmp_path).returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="other systems come with OpenGL")
@pytest.mark.parametrize("missing", ["libEGL", "its driver"])
def test_a_missing_gl_library_gets_the_command_that_installs_it(tmp_path, missing):
    variables = {"MUJOCO_GL": "egl", "__EGL_VENDOR_LIBRARY_FILENAMES": "none"}
    if missing == "libEGL":
        for name in ("libEGL.so", "libEGL.so.1"):
            (tmp_path / name).touch()
        variables = {"MUJOCO_GL": "egl", "LD_LIBRARY_PATH": str(tmp_path)}
    words = ["composer.record", "tabletop", "--episodes", "1", "--out", "data"]
    done = command(*words, folder=tmp_path, **variables)
    assert done.returncode == 2 and "apt-get install libegl1" in done.stderr
    assert "Traceback" not in done.stderr and not (tmp_path / "data").exists()


def test_the_reference_page_is_that_of_the_schema():
    made = subprocess.check_output([sys.executable, ROOT / "docs/make_reference.py"], text=True)
    assert made == (ROOT / "docs/reference.md").read_text(), "Run: make reference"
