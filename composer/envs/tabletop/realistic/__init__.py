"""The realistic look of `composer/Tabletop-v1`. Nothing here takes part in the physics."""
