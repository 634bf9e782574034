"""CALVIN's benchmark (Mees et al.), on its own simulator, which the user installs."""
