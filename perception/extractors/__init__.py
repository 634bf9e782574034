"""The ways to turn an image into slots: one for each `world.kind`, behind `base.Extractor`."""
