# Diffusion Policy (Chi et al.) at its paper's size, without slots or skills. It needs a GPU.
#
#   python -m composer.fit diffusion_policy data.root=PATH

encoder: {kind: timm, name: resnet18.a1_in1k, size: null, stages: 5, norm: group, readout: softmax}

text: {sentence: words, queries: 1}

selector: {kind: global}

router: {width: 64, layers: 0, skills: 1}

head:
  kind: diffusion
  sampler: ddpm
  steps: 100
  horizon: 16
  trunk: unet
  width: 512
  blocks: 3
  conditioning: none

actions: {scaling: minmax}

execution: {history: 2, execute: 8}

# The paper takes random crops of 84 from 96 pixels, which moves the image by up to 6.
augmentation: {shift: 6}

stages:
  policy:
    train: [encoder, router, head]
    losses: {action: 1}
    steps: 200000
    batch_size: 64
    optimizer: {kind: adamw, lr: 1e-4, weight_decay: 1e-6, warmup: 0.0025}
    ema: 0.9999

hardware: {workers: 4}

checkpoint: {every_steps: 10000}
