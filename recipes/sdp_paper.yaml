# Trains sdp_calvin with a head of the SDP paper's size, and fine-tunes the encoder. It needs a GPU.
#
#   python -m composer.fit recipes/sdp_paper.yaml data.root=PATH/task_ABC_D

extends: sdp_calvin

encoder: {name: resnet50.a1_in1k, stages: 4}

text: {sentence: clip}

router: {width: 1024, layers: 4, expansion: 4}

head: {width: 1024, blocks: 12, expansion: 4}

execution: {execute: 10}

stages:
  policy:
    train: [encoder, selector, router, head]
    steps: 200000
    optimizer: {lr: 1e-4}

hardware: {precision: bf16, workers: 8}
