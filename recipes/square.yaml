# Trains on robomimic's Square demonstrations. Images are drawn if the file has none.
#
#   python -m composer.fit square data.root=PATH/square/ph/low_dim_v141.hdf5

extends: lerobot

data: {held_out: 0.02}

# The wrist camera reaches the head as dense features, since the hole must be found to a pixel.
encoder: {size: null}

# The scene is plain and its camera is never bumped, so the extractor needs little training.
world: {cameras: 1, frames: 32, slots: 8, steady: false, skew: true}

selector: {k: 2}

text: {queries: 1, noise: 0}

augmentation: {shift: 3, rewordings: 0}

stages:
  world: {steps: 800}
  policy: {steps: 10000, batch_size: 64, repeats: 20}
