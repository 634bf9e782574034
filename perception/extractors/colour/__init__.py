"""Slots as clusters of colour against a fixed background. It suits flat, rendered scenes."""
