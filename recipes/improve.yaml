# Improves a trained policy from its own successes and failures.
#
#   python -m composer.fit improve init=RUN                  plays episodes in the run's world
#   python -m composer.fit improve init=RUN data.root=PATH   reads tries that a robot recorded
#
# The model's settings are those of RUN.

stages:
  reward:
    train: [selector, router, head]
    losses: {action: 1, value: 0.1}
    episodes: 1000
    steps: 3000
    batch_size: 128
    optimizer: {lr: 3e-4}

# These checkpoints and the policy as it was given are tried on validation starts. The best is kept.
checkpoint: {every_steps: 750, best_of: 2, episodes: 100}

evaluation: {episodes: 200}
