# Trains on scripted demonstrations in CALVIN's scenes A to C, and is scored in the unseen scene D.
#
#   python -m composer.record calvin --episodes 900 --scenes ABC --out abc
#   python -m composer.fit calvin_transfer data.root=abc

extends: lerobot

data: {cameras: [static, wrist], held_out: 0}

# Distilled slots find the handles, the switch and the button on a table that they have never seen.
world: {cameras: 1, frames: 48, steady: false, skew: true}

# With all the evidence, the selector takes pieces of the table, which tell the three scenes apart.
selector: {k: 2, order: time, evidence: dwell, decoys: 2}

text: {queries: 3}

router: {skills: calvin, token_dropout: 0}

# Each recorded action lasts for four of the simulator's steps.
head: {horizon: 2, dropout: 0}
actions: {scaling: trimmed}
execution: {execute: 2}

augmentation: {shift: 2, rewordings: 0}

stages:
  world: {steps: 900}
  policy: {steps: 3000, repeats: 0}
