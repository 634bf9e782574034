"""CALVIN's benchmark (Mees et al.), on its own simulator, which the user installs."""

from composer.envs.base import Requirement
from composer.system.installation import pip_install

CAMERA_SIDES = {"static": 200, "wrist": 84}
REQUIREMENT = Requirement(
    "calvin_env", "Install a git clone of mees/calvin_env. " + pip_install("calvin")
)
