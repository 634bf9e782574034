# Trains on one of LIBERO's HDF5 files, or on a suite's folder of them. If the `libero` extra is
# installed, the policy is then evaluated in LIBERO's simulator.
#
#   python -m composer.fit recipes/libero.yaml data.root=PATH/libero_spatial

extends: lerobot

# LIBERO stores each action with the observation that followed it, so the pairs are shifted by one.
data: {action_offset: 1}

router:
  skills:
    - {name: roll, columns: [3]}
    - {name: yaw, columns: [5]}
    - {name: rotate, columns: [4]}
    - {name: translate, columns: [0, 1]}
    - {name: move up, columns: [2], sign: 1}
    - {name: move down, columns: [2], sign: -1}
    - {name: open the gripper, columns: [6], sign: -1, switch: true}
    - {name: close the gripper, columns: [6], sign: 1, switch: true}

stages:
  policy:
    losses: {skill: 0.02}
