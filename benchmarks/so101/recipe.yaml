# The lerobot recipe as it is, scored in the simulated SO-101.

extends: lerobot

evaluation:
  env: {id: "benchmarks.so101:SO101-v0"}
  episodes: 150
