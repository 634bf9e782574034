# Presets for `router.skills`. Each skill names the columns of the action that it moves.

# CALVIN's relative actions: x, y, z, roll, pitch, yaw, and the gripper, which +1 opens.
calvin: &calvin
  - {name: roll, columns: [3]}
  - {name: yaw, columns: [5]}
  - {name: rotate, columns: [4]}
  - {name: translate, columns: [0, 1]}
  - {name: move up, columns: [2], sign: 1}
  - {name: move down, columns: [2], sign: -1}
  - {name: open the gripper, columns: [6], sign: 1, switch: true, state_column: 14}
  - {name: close the gripper, columns: [6], sign: -1, switch: true, state_column: 14}

tabletop: *calvin
