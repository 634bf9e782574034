# Learns to chase a target past obstacles, from images and rewards, with no demonstration.
#
#   python -m composer.fit pursuit

# These episodes are random play. They teach only the world model.
data: {record: pursuit, demonstrations: 150}

# The wider network is used only with selector.kind=global.
encoder: {kind: conv, widths: [8], views: [16, 32, 32], readout: softmax, sharpness: 2}

text: {sentence: words, queries: 1, noise: 0}

world:
  kind: colour
  slots: 11
  appearance: 1
  coverage: 0.14
  smallest: 0.002
  reach: 0.22
  rarity: 0
  motion_cue: false
  forecast_steps: 2

# The target takes one place, and the nearest obstacles the others.
selector: {kind: topk, k: 3, empty: false, decoys: 0, relaxed: 0, exploration: 0.1}

router:
  width: 64
  layers: 0
  swaps: 0
  egocentric: true
  skills:
    - {name: move right, columns: [0], sign: 1}
    - {name: move left, columns: [0], sign: -1}
    - {name: move up, columns: [1], sign: 1}
    - {name: move down, columns: [1], sign: -1}

head: {kind: flow, trunk: mlp, width: 64, blocks: 2, rank: 4, horizon: 1, steps: 1, predicts: actions}

execution: {execute: 1, glance: false, noise: 0}

stages:
  world:
    train: [world]
    losses: {slots: 1, forecast: 1}
    steps: 200
    batch_size: 8
    optimizer: {lr: 1e-2}
  reward:
    train: [selector, router, head]
    losses: {action: 1, value: 0.1, action_value: 10, skill: 0.1, attribution: 0.3}
    episodes: 2000
    rounds: 30
    reward: environment
    discount: 0.8
    memory: 100000
    exploration: 0.45
    steps: 5000
    batch_size: 128
    optimizer: {kind: muon, lr: 5e-3}

evaluation: {episodes: 300}
