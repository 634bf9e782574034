"""What `benchmarks/failure_causes.py` needs of a simulator: its own account, and disturbances."""
