# Push-T from pixels and the pusher's position, on Diffusion Policy's replay buffer.
#
#   python -m composer.fit recipes/pusht.yaml data.root=PATH/pusht_cchi_v7_replay.zarr

# Nothing here stands still but the goal, which is background.
world: {slots: 4, coverage: 0.15, reach: 0.6, rarity: 0}

# The actions are target positions, which describe no named skill: the skills are numbered.
router: {width: 96, skills: 8}

text: {queries: 1}

selector: {kind: topk, k: 2, decoys: 0}

head: {kind: diffusion, width: 96, horizon: 16, execute: 8}

stages:
  world:
    train: [world]
    losses: {background: 1, saliency: 1, affinity: 1, reconstruction: 20, forecast: 1, next_frame: 5}
    steps: 600
    batch_size: 8
    optimizer: {lr: 1e-2}
  policy:
    train: [selector, router, head]
    losses: {action: 1, orthogonality: 0.01}
    steps: 3000
    batch_size: 64
    optimizer: {kind: muon, lr: 3e-3, weight_decay: 0.01}
