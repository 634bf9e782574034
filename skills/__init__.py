"""What to attend to, which skill to use and how to move. Tensors in, tensors out."""
