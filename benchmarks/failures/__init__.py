"""What `benchmarks/failure_causes.py` needs of a simulator: its own account, and disturbances."""

import composer.envs  # noqa: F401  It picks a renderer, which must happen before MuJoCo loads.
