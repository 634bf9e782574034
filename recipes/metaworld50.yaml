# Trains one policy for Meta-World's fifty MT50 tasks, from the one camera that LeRobot gives it.
#
#   python -m composer.fit metaworld50     records 50 demonstrations of each task

extends: lerobot

data: {record: metaworld50, demonstrations: 2500, largest_side: 240, held_out: 0}

# A goal's marker is four pixels wide, so only colour slots place it well enough.
world:
  kind: colour
  slots: 18
  appearance: 2
  coverage: 0.3
  smallest: 0.0001
  rarity: 0
  motion_cue: false

# The hand seldom dwells at a goal, so it is mainly the action loss that chooses the slots.
selector: {k: 5, empty: false, relaxed: 0.4, order: arrival, evidence: dwell, decoys: 0}

text: {queries: 3, noise: 0.4}

# Each recorded action lasts for four of the simulator's steps.
router: {token_dropout: 0, swaps: 0}
head: {width: 192, blocks: 3, dropout: 0, horizon: 4}
execution: {execute: 2, noise: 0}

augmentation: {rewordings: 0}

stages:
  world: {steps: 300}
  policy: {losses: {hindsight: 0.005}, steps: 9500, batch_size: 256, repeats: 0}

evaluation: {episodes: 500}
