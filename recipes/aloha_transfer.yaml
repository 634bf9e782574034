# Trains on ACT's simulated cube transfer with two ALOHA arms, from the top camera and the joints.
#
#   python -m composer.fit aloha_transfer data.root=PATH/transfer_cube.npz

extends: lerobot

# The cube is eight pixels wide at this size.
data: {largest_side: 320, held_out: 0}

# The objects have plain colours, so colour slots place them to a fraction of a pixel.
world:
  kind: colour
  slots: 10
  appearance: 2
  coverage: 0.14
  smallest: 0.0002
  rarity: 0
  motion_cue: false

selector: {k: 2, arms: 2, order: arrival, evidence: dwell}

text: {queries: 1, noise: 0}

# Scripted motions are exact, and whatever blurs them costs millimetres.
router: {token_dropout: 0, swaps: 0}
head: {width: 256, dropout: 0}
execution: {execute: 40, noise: 0}

# They also never stray, so training has to show the way back.
augmentation: {drift: 0.5, rewordings: 0}

stages:
  world: {steps: 200}
  policy: {steps: 2000, repeats: 45}
