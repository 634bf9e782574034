"""Stages and the run. The only package that imports Lightning."""
