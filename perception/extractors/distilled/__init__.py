"""Slots from a small network that pretrained teachers have taught on the user's own frames."""
