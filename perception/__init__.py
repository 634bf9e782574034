"""What is in the scene. Nothing here knows about tasks."""
