"""Plumbing: errors, limits, atomic files, locks, processes, devices and the console."""

import os

# An operator that Apple's GPU lacks then runs on the CPU. Torch reads this when it is imported.
os.environ.setdefault("PYTORCH_ENABLE_MPS_FALLBACK", "1")
