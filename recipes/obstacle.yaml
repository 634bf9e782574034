# Tells heads apart: the demonstrations pass an obstacle on either side, and their average hits it.
#
#   python -m composer.ablate obstacle --heads diffusion flow act regression

data: {record: obstacle, demonstrations: 200}

encoder: {kind: conv, widths: [8, 16], readout: softmax}

text: {queries: 1, noise: 0}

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

# Four times round the exam's 75 starts.
evaluation: {episodes: 300, pictures: 1}
