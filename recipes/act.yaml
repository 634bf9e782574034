# Plain ACT (Zhao et al.) at its paper's size: no slots and no skills. It wants a GPU.
#
#   python -m composer.fit act data.root=PATH

encoder: {kind: timm, name: resnet18.a1_in1k, size: null, stages: 5, readout: grid}

text: {queries: 1}

selector: {kind: global}

# With one skill, the router is just the transformer's encoder.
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

# Two seconds at the paper's 50 Hz. Lower this and head.horizon for slower data.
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
