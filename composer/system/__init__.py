"""Plumbing: errors, limits, atomic files, locks, processes, devices and the console."""
