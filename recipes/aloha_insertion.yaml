# Trains on ACT's simulated insertion of a peg into a socket, with two ALOHA arms.
#
#   python -m composer.fit aloha_insertion data.root=PATH/insertion.npz

extends: aloha_transfer
