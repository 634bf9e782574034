"""Policy Composer: language-conditioned robot policies that explain each step."""

import warnings

import lazy_loader

from composer.envs.catalogue import ENVIRONMENTS, register
from composer.system.llvm import isolate_triton

# The public names are listed in __init__.pyi, and each is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

isolate_triton()
for _environment in ENVIRONMENTS.built_in.values():
    register(_environment)
# Gymnasium takes a v1 to mean that v0 is obsolete, but both tabletops are current.
warnings.filterwarnings("ignore", ".*composer/Tabletop-v0 is out of date", DeprecationWarning)
