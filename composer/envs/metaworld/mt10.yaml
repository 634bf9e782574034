# Our own sentences for MT10. The last two of each list are kept for tuning and for the exam.

reach-v3:
  - reach the goal
  - move the gripper to the red ball
  - touch the floating marker
  - go to the goal with an empty hand
  - reach out to the target
  - bring your hand to the red target
  - move your hand to the marker
  - reach for the red marker
push-v3:
  - push the puck to the goal
  - slide the puck to the green marker
  - push the cylinder along the table
  - shove the puck over to the target
  - move the puck across the table to the green ball
  - slide the cylinder to the goal
  - shove the cylinder to the green target
  - push the puck along to the green marker
pick-place-v3:
  - pick up the puck and place it at the goal
  - lift the puck to the blue marker
  - carry the cylinder up to the target
  - grasp the puck and raise it to the blue ball
  - pick the cylinder up and hold it at the goal
  - take the puck and bring it through the air to the marker
  - lift the cylinder to the blue target
  - pick up the puck and carry it to the blue marker
door-open-v3:
  - open the door
  - pull the door open
  - swing the safe's door open
  - take the door by its handle and open it
  - get the door of the safe open
  - open up the black box by its door
  - pull open the safe's door
  - swing the door open by its handle
drawer-open-v3:
  - open the drawer
  - pull the drawer out
  - slide the green drawer open
  - take the drawer by its handle and pull
  - get the drawer open
  - draw out the drawer
  - pull the green drawer open
  - open up the drawer by its handle
drawer-close-v3:
  - close the drawer
  - push the drawer in
  - slide the green drawer shut
  - shut the drawer
  - get the drawer closed
  - push the drawer back in by its handle
  - push the green drawer shut
  - close up the drawer by its handle
button-press-topdown-v3:
  - press the button
  - push the button down
  - press the red button from above
  - hit the button on top of the box
  - push down on the red button
  - tap the button from the top
  - press down the button on the box
  - push the red button from the top
peg-insert-side-v3:
  - insert the peg into the hole
  - put the peg in the side of the box
  - pick up the green peg and slide it into the hole
  - fit the peg into the block sideways
  - stick the green rod in the hole
  - take the peg and insert it from the side
  - slide the peg into the hole in the box
  - insert the green peg sideways into the box
window-open-v3:
  - open the window
  - slide the window open
  - push the window's handle to open it
  - get the window open
  - open up the sliding window
  - move the pane so that the window opens
  - push the window open
  - open the window by its handle
window-close-v3:
  - close the window
  - slide the window shut
  - push the window's handle to close it
  - get the window closed
  - shut the sliding window
  - move the pane so that the window closes
  - push the window shut
  - close the window by its handle
