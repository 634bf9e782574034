"""Perception turns images into slots or dense features, and instructions into embeddings.

A slot is a short vector that describes one object. Nothing here knows about tasks or skills.
"""
