# Runs the stages of sdp_calvin, and then a short one that fine-tunes all parts together.

extends: sdp_calvin

stages:
  finetune:
    train: [encoder, world, selector, router, head]
    losses: {slots: 0.1, forecast: 0.1, action: 1, skill: 0.02}
    steps: 5000
    batch_size: 32
    optimizer: {lr: 2e-5}

without_data:
  stages:
    finetune: {steps: 200, batch_size: 16}
