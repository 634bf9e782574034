# Trains a policy with slots and skills in CALVIN's own simulator, on two cores and without CALVIN's
# dataset. It learns from a scripted expert, so its score cannot be compared with published ones.
#
#   python -m composer.fit recipes/calvin_scripted.yaml                  records its own data
#   python -m composer.fit recipes/calvin_scripted.yaml data.root=PATH   from composer.record calvin

data: {record: calvin, demonstrations: 2000, cameras: [static, wrist]}

encoder: {kind: conv, size: 64, widths: [8, 16], views: [16, 32, 32], readout: softmax}

text: {sentence: words, queries: 3}

world:
  kind: colour
  slots: 18
  appearance: 4
  coverage: 0.42
  smallest: 0.0005
  reach: 0.4
  rarity: 0.03
  forecast_steps: 1

selector: {kind: topk, k: 3, order: time, flat: false}

router: {width: 128, layers: 1, skills: calvin}

head: {kind: diffusion, width: 128, blocks: 2, horizon: 2}

execution: {execute: 2, glance: false}

augmentation: {shift: 2}

stages:
  world:
    train: [world]
    losses: {slots: 1, forecast: 1, next_frame: 5}
    steps: 300
    batch_size: 4
    optimizer: {lr: 1e-2}
  policy:
    train: [selector, router, head]
    losses: {action: 1, skill: 0.02, hindsight: 0.02, orthogonality: 0.01}
    steps: 7000
    batch_size: 128
    optimizer: {kind: muon, lr: 4e-3, weight_decay: 0.05}

evaluation: {episodes: 100}
