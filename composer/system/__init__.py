"""Plumbing between the package and the process, libraries and machine that it runs on."""
