# pusht without slots, for comparison: a small encoder learns keypoints along with the policy.

extends: pusht

selector: {kind: global}

# The goal is in the image, so it moves along with everything else.
augmentation: {shift: 3}

stages:
  world: null
  policy:
    train: [encoder, router, head]
    batch_size: 64
