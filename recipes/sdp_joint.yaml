# Trains sdp_calvin in a single stage, in which the world model and the policy learn together.

extends: sdp_calvin

stages:
  world: null
  dynamics: null
  policy:
    train: [world, selector, router, head]
    losses: {slots: 1, forecast: 1}
    batch_size: 32
