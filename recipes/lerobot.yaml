# The whole stack on your own demonstrations: a LeRobot folder or Hub id, or an HDF5 file.
#
#   python -m composer.fit recipes/lerobot.yaml data.root=PATH
#
# Slots come from the first camera that is not named after a hand or a head. It must stand still.

data: {largest_side: 128, held_out: 0.05}

encoder: {kind: conv, size: 64, widths: [8, 16], views: [16, 32, 32], readout: softmax}

text: {queries: 3}

world: {slots: 16, appearance: 4, coverage: 0.4, smallest: 0.0005, reach: 0.3, forecast_steps: 1}

selector: {kind: topk, k: 3, flat: false}

# Nothing here knows your robot's motions, so skills have numbers. List them to give them names.
router: {width: 128, layers: 1, skills: 8}

head: {kind: diffusion, width: 128, blocks: 2, horizon: 16}

execution: {execute: 8, glance: false}

stages:
  world:
    train: [world]
    losses: {background: 1, saliency: 1, affinity: 1, reconstruction: 20, forecast: 1, next_frame: 5}
    steps: 500
    batch_size: 4
    optimizer: {lr: 1e-2}
  policy:
    train: [selector, router, head]
    losses: {action: 1, hindsight: 0.02, orthogonality: 0.01}
    steps: 6000
    batch_size: 128
    optimizer: {kind: muon, lr: 4e-3, weight_decay: 0.05}

evaluation: {episodes: 100}
