# Trains a policy with slots and skills on your own demonstrations. They may be a LeRobot folder, a
# Hub id or an HDF5 file.
#
#   python -m composer.fit recipes/lerobot.yaml data.root=PATH
#
# Every camera gives slots, whether it stands still or moves with the robot.

data: {largest_side: 224, further_side: 160, held_out: 0.1}

# This is used only for cameras that give no slots, as with world.cameras=1 or selector.kind=global.
encoder: {kind: conv, size: 64, widths: [8, 16], views: [16, 32, 32], readout: softmax, sharpness: 2}

text: {sentence: words, queries: 6}

world: {kind: distilled, slots: 16, frames: 64, forecast_steps: 1}

selector: {kind: topk, k: 3, order: mention, flat: false, evidence: all}

# Skills are found in the demonstrations and named from the action's columns, as in "elbow_flex up".
# With data.robot=FILE, a URDF or MJCF, they are the hand's eight motions, such as "move down".
router: {width: 128, layers: 1, token_dropout: 0.2, skills: auto}

# Chunk lengths follow from the data's frame rate, and the policy's steps from its size.
head:
  kind: diffusion
  trunk: mlp
  width: 128
  blocks: 2
  dropout: 0.1
  error: absolute
  horizon: auto
  predicts: actions  # For head.kind=flow.

actions: {scaling: stepwise}

execution: {execute: auto, glance: false}

augmentation: {rewordings: 4}

stages:
  world:
    train: [world]
    losses: {slots: 1}
    steps: 1400
    batch_size: 4
    optimizer: {lr: 1e-2, clip: 5}
  dynamics:
    train: [dynamics]
    losses: {forecast: 1}
    steps: 400
    batch_size: 32
    repeats: 20
    optimizer: {lr: 1e-2}
  policy:
    train: [selector, router, head]
    losses: {action: 1, hindsight: 0.05, orthogonality: 0.01}
    steps: auto
    batch_size: 128
    repeats: 30
    optimizer: {kind: muon, lr: 4e-3, weight_decay: 0.05}

evaluation: {episodes: 100}

# With init=RUN, these settings replace the ones above.
with_init:
  world: {frames: 24}
  stages:
    world: {steps: 500, optimizer: {lr: 5e-3}}
    dynamics: {steps: 0}
    # With more steps, the policy learns a few new episodes by heart.
    policy: {steps: 500, repeats: 5, optimizer: {lr: 7e-4}}
