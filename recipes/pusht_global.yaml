# The baseline for pusht, with dense features instead of slots. A small encoder learns keypoints.

extends: pusht

selector: {kind: global}

encoder: {sharpness: 2}

# Shifting the image is valid here, since the goal is in the image and shifts with it.
augmentation: {shift: 3}

stages:
  world: null
  policy:
    train: [encoder, router, head]
    batch_size: 64
