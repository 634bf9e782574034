# The baseline for pusht, with dense features instead of slots. A small encoder learns keypoints.

extends: pusht

selector: {kind: global}

# What it lacks on a CPU is samples. One frame at half the size costs a fifth as much as two whole.
encoder: {size: 48, sharpness: 2}
execution: {history: 1}

# Shifting the image is valid here, since the goal is in the image and shifts with it.
augmentation: {shift: 3}

stages:
  world: null
  policy:
    train: [encoder, router, head]
    batch_size: 128
    optimizer: {weight_decay: 0.05}
