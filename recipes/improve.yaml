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
    rounds: 10
    discount: 0.95
    # The head imitates its own offsets too, so larger ones make it shaky.
    exploration: 0.05
    steps: 2000
    batch_size: 128
    optimizer: {kind: muon, lr: 6e-4}

# The new policy and the one that was given are tried on validation starts. The better is kept.
checkpoint: {every_steps: 200, episodes: 100}

evaluation: {episodes: 200}
