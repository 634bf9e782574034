# Compares action heads on a task with two solutions. The demonstrations pass an obstacle on either
# side, so a head that averages them hits it.
#
#   python -m composer.ablate obstacle --heads diffusion flow act regression

data: {record: obstacle, demonstrations: 200}

encoder: {kind: conv, widths: [8, 16], readout: softmax}

text: {sentence: words, queries: 1, noise: 0}

selector: {kind: global}

router: {width: 32, layers: 0, skills: 1}

head: {kind: diffusion, trunk: mlp, width: 96, blocks: 3, horizon: 8, steps: 20}

execution: {execute: 8}

stages:
  policy:
    train: [encoder, router, head]
    losses: {action: 1}
    steps: 2000
    batch_size: 256
    optimizer: {kind: muon, lr: 5e-3}

# Each of the test split's 75 starts is tried four times.
evaluation: {episodes: 300, pictures: 1}
