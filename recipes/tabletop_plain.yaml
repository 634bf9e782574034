# Trains sdp_calvin on Tabletop-v0, the tabletop in flat colours. Its slots are found by colour, so
# it needs no pretrained teachers.
#
#   python -m composer.fit recipes/tabletop_plain.yaml

extends: sdp_calvin

data: {record: tabletop, demonstrations: 1300}

text: {queries: 3}

world: {kind: colour, slots: 14, coverage: 0.15}

selector: {flat: true, evidence: dwell}

execution: {glance: true}

augmentation: {rewordings: 0}

stages:
  world:
    losses: {forecast: 1, next_frame: 5}
    steps: 800
    batch_size: 6
    optimizer: {clip: 1}
  dynamics: null
  policy: {steps: 3200}
