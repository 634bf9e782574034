# ACT (Zhao et al.) at its paper's size, without slots or skills. It needs a GPU.
#
#   python -m composer.fit act data.root=PATH

encoder: {kind: timm, name: resnet18.a1_in1k, size: null, stages: 5, readout: grid}

text: {sentence: words, queries: 1}

selector: {kind: global}

# With one skill there is nothing to route, so the router serves as ACT's transformer encoder.
router: {width: 512, layers: 4, expansion: 6.25, skills: 1}

head:
  kind: act
  horizon: 100
  width: 512
  blocks: 7
  expansion: 6.25
  dropout: 0.1
  conditioning: none
  latent: 32
  encoder_layers: 4
  beta: 10

actions: {scaling: meanstd}

# A chunk lasts two seconds at the paper's 50 Hz. For slower data, lower this and head.horizon.
execution: {execute: 100}

stages:
  policy:
    train: [encoder, router, head]
    losses: {action: 1}
    steps: 100000
    batch_size: 8
    optimizer: {kind: adamw, lr: 1e-5, weight_decay: 1e-4, warmup: 0}

hardware: {workers: 4}

checkpoint: {every_steps: 10000}
