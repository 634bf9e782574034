"""Slots by distillation: pretrained teachers label the user's frames for a small student
network."""
