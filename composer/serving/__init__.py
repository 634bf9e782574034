"""Serves a policy over openpi's protocol."""
