# Trains on ACT's simulated insertion of a peg into a socket, with two ALOHA arms.
#
#   python -m composer.fit aloha_insertion data.root=PATH/insertion.npz

extends: aloha_transfer

# The peg must be grasped within a pixel of its middle, or it does not reach the socket's end.
router: {octaves: 3}
selector: {empty: false}

stages:
  policy: {steps: 4500}
