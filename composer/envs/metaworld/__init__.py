"""Meta-World's MT10 and MT50, from pixels and a sentence."""

from composer.envs.base import Requirement
from composer.system.installation import pip_install

REQUIREMENT = Requirement("metaworld", pip_install("metaworld"))
