"""Says why an episode failed, from its saved trace and the demonstrations, with no simulator."""
