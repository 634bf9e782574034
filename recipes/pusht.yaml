# Trains on Diffusion Policy's Push-T demonstrations, from pixels and the pusher's position.
#
#   python -m composer.fit recipes/pusht.yaml data.root=PATH/pusht_cchi_v7_replay.zarr

encoder: {kind: conv, widths: [16, 32, 32], readout: softmax}

text: {sentence: words, queries: 1, noise: 0}

world:
  kind: colour
  slots: 2  # A spare slot would pick up slivers of the goal's edge.
  motion_cue: false  # Starting from forecasts can split the T's outline from its inside.
  skew: true  # Third moments tell which way the T points.
  rarity: 0  # Only the goal never moves, and it should count as background.
  appearance: 2
  coverage: 0.06
  reach: 0.6
  forecast_steps: 2

# Only the action loss trains this selector. That is reliable only while the selection is soft.
selector: {kind: topk, k: 1, empty: false, relaxed: 1, exploration: 0.05, decoys: 0}

# Push-T is a single task with no named motions, so it has one skill. Its demonstrations stop at 90%
# overlap and success takes 95%, so the policy aims for the middle of their endings.
router: {width: 128, layers: 0, skills: 1, endings: true}

head: {kind: flow, trunk: mlp, width: 128, blocks: 3, rank: 8, horizon: 8}

actions: {relative_to: [0, 1], scaling: meanstd}

execution: {history: 2, execute: 4, noise: 0.5}

# The goal is symmetric about the diagonal from the bottom left, so mirrored episodes are valid too.
augmentation:
  mirror: antidiagonal
  points: {state: [0, 1], action: [0, 1], extent: 512}

stages:
  world:
    train: [world]
    losses: {slots: 1, forecast: 1, next_frame: 5}
    steps: 200
    batch_size: 8
    optimizer: {lr: 1e-2}
  policy:
    train: [selector, router, head]
    losses: {action: 1}
    steps: 5000
    batch_size: 384
    optimizer: {kind: muon, lr: 3e-3, weight_decay: 0.2}

evaluation: {episodes: 500}
