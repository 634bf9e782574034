encoder:
  readout: keypoints
  views: null
  kind: conv
  size: null
  widths: [4]
text: {clip: clip, clip_weights: openai, words: words, queries: 1, noise: 1.0}
world: {slots: 3, position_code: 1.0, neighbours: 0, forecast_steps: 1, kind: 
    colour, appearance: 2, skew: false, grouping: affinity, iterations: 2, 
    coverage: 0.2, smallest: 0.001, reach: 0.25, scenes: 1, rarity: 0.01, 
    motion_cue: true}
selector:
  kind: topk
  k: 1
  empty: true
  relaxed: 0.1
  exploration: 0.3
  temperature: [1.0, 0.5]
  noise: [1.0, 0.1]
  decoys: 3
  order: mention
  flat: true
  evidence: all
router:
  width: 32
  layers: 0
  expansion: 2.0
  foresight: false
  swaps: 0.1
  skills: auto
  templates: ['the robot arm is going to {skill}.', 'the robot will {skill}.', 'a
      robot gripper is about to {skill}.', 'next, {skill}.']
head: {kind: diffusion, horizon: 4, trunk: mlp, width: 32, blocks: 1, expansion: 
    2.0, dropout: 0.1, causal: false, conditioning: lora, rank: 2, steps: 4, 
    sampler: ddim, schedule: cosine}
actions: {relative_to: null, scaling: stepwise}
execution: {history: 1, execute: 4, delay: 0, join: true, glance: true, ensemble: 
    null, noise: 1.0, magnify: 1.0, margin: 0.05, state_tolerance: 2.0, 
    check_cameras: true, check_instruction: true}
seed: 0
init: null
data:
  root: dots.zarr
  mix: []
  record: tabletop
  demonstrations: null
  episodes: []
  fraction: 1.0
  held_out: 0.0
  play: 0.0
  cameras: null
  largest_side: null
  further_side: null
  state: []
  action: []
  robot: null
  gripper_opens: null
  action_offset: 0
  faults: refuse
  judge_cameras: true
augmentation: {shift: 0, rewordings: 0, mirror: null, points: null}
stages:
  policy:
    train: [selector, router, head]
    losses: {slots: 0.0, background: 0.0, saliency: 0.0, affinity: 0.0, 
        reconstruction: 0.0, forecast: 0.0, next_frame: 0.0, action: 1.0, skill: 
        0.02, orthogonality: 0.0, hindsight: 0.1, entropy: 0.0, information: 0.0,
      progress: 0.0}
    steps: 8
    batch_size: 8
    optimizer: {kind: muon, lr: 0.001, weight_decay: 0.0, warmup: 0.05, clip: 
        1.0}
    ema: 0.0
hardware: {device: auto, precision: fp32, devices: 1, workers: 0, compile: false}
checkpoint: {every_steps: 2, best_of: 1, episodes: 100}
wandb: {project: null}
evaluation: {env: null, episodes: 1, seed: 0, split: exam, workers: 0, 
    instruction: null, drop_targets: false, candidates: 1, pictures: 0, recorded: 
    5}
