# Trains a skill-conditioned diffusion policy (SDP) over object slots, on data in CALVIN's layout.
#
#   python -m composer.fit recipes/sdp_calvin.yaml data.root=PATH   your CALVIN folder, at GPU size
#   python -m composer.fit recipes/sdp_calvin.yaml                  the built-in tabletop, at laptop size

seed: 0

data:
  root: null
  cameras: [static, wrist]
  play: 0.1  # The world model also learns from this share of the frames without an instruction.

# The wrist camera reaches the router as a grid of tokens, and the static one as selected slots.
encoder: {kind: timm, name: resnet18.a1_in1k, size: 168, stages: 4, readout: grid}

text:
  clip: ViT-B-32-quickgelu
  clip_weights: openai
  words: sentence-transformers/all-MiniLM-L6-v2
  sentence: words
  queries: 8

world: {kind: distilled, slots: 18, cameras: 1, frames: 400}

selector: {kind: topk, k: 3, order: time, flat: false, evidence: all}

router: {width: 512, layers: 4, skills: calvin}

head: {kind: diffusion, width: 512, blocks: 8, rank: 16, horizon: 10, steps: 4}

execution: {execute: 5, glance: false}

augmentation: {shift: 4, rewordings: 4}

stages:
  world:
    train: [world]
    losses: {slots: 1}
    steps: 10000
    batch_size: 16
    optimizer: {kind: adamw, lr: 3e-3, clip: 5}
  dynamics:
    train: [dynamics]
    losses: {forecast: 1}
    steps: 2000
    batch_size: 64
    optimizer: {lr: 1e-2}
  policy:
    train: [selector, router, head]
    losses: {action: 1, skill: 0.02, hindsight: 0.02, orthogonality: 0.01, progress: 0.1}
    steps: 100000
    batch_size: 128
    optimizer: {kind: adamw, lr: 2e-4, weight_decay: 0.05}
    ema: 0.999

hardware: {workers: 4}

evaluation: {episodes: 200}

# With no data.root, these settings replace the ones above.
without_data:
  # With this one camera, the head sees nothing of the scene but the selected slots.
  data: {record: tabletop-v1, demonstrations: 600, cameras: [static]}
  # This is used only with selector.kind=global, another world.kind or a second camera.
  encoder: {size: 64, stages: 1, readout: keypoints}
  text: {queries: 6}
  world: {slots: 16, frames: 64}
  selector: {k: 2, order: arrival}
  router: {width: 96, layers: 1, skills: tabletop}
  head: {width: 96, blocks: 2, horizon: 4}
  execution: {execute: 4, glance: false}
  augmentation: {shift: 0}
  stages:
    world:
      steps: 2400
      batch_size: 4
      optimizer: {lr: 1e-2}
    dynamics: {steps: 800, batch_size: 32}
    policy:
      steps: 4500
      optimizer: {kind: muon, lr: 4e-3, weight_decay: 0.01}
      ema: 0
  hardware: {workers: 0}
