# Trains one policy for Meta-World's ten MT10 tasks, from two cameras, proprioception and language.
#
#   python -m composer.fit recipes/metaworld.yaml     records 50 demonstrations of each task

extends: calvin_scripted

data: {record: metaworld, demonstrations: 500}

world: {slots: 16, coverage: 0.35, smallest: 0.0003, reach: 0.25, rarity: 0}

# All slots are passed on. Episodes end as soon as the hand reaches the goal, so the dwell-time loss
# would never teach a selector to pick the goal's marker.
selector: {kind: all}

router:
  width: 96
  skills:
    - {name: translate, columns: [0, 1]}
    - {name: move up, columns: [2], sign: 1}
    - {name: move down, columns: [2], sign: -1}

head: {width: 96, horizon: 4}

execution: {execute: 4}

stages:
  policy: {steps: 5000}

evaluation: {episodes: 200}
