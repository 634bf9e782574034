"""Slot extractors, one for each `world.kind`. `base.Extractor` is their interface."""
