"""A chase past obstacles, which is learned from rewards and not from demonstrations."""
