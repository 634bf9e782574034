# sdp_calvin in a single stage: the world model learns while the policy does.

extends: sdp_calvin

stages:
  world: null
  policy:
    train: [world, selector, router, head]
    losses: {background: 1, saliency: 1, affinity: 1, reconstruction: 20, forecast: 1, next_frame: 5}
    batch_size: 32
