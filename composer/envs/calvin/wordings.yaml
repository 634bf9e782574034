# Our own sentences for CALVIN's tasks. None is one of its 34 evaluation sentences.
# {thing} and {way} are the task's. The last two of each list are kept for tuning and for the exam.

rotate:
  - rotate the {thing} block {way}
  - turn the {thing} block to the {way}
  - grab the {thing} block and twist it {way}
  - spin the {thing} one to the {way}
  - get hold of the {thing} block, then rotate it towards the {way}
  - give the {thing} block a turn to the {way}
  - twist the {thing} cube {way}
  - swivel the {thing} block to the {way}
push:
  - push the {thing} block to the {way}
  - slide the {thing} block {way}
  - shift the {thing} one towards the {way}
  - move the {thing} block along the table to the {way}
  - go and shove the {thing} block {way}
  - drag the {thing} block over to the {way}
  - nudge the {thing} cube {way}
  - scoot the {thing} block to the {way}
slider:
  - slide the door to the {way}
  - move the cabinet's door {way}
  - push the slider {way}
  - take the door by its handle and move it to the {way} side
  - shift the sliding door {way}
  - pull the cabinet door across to the {way}
  - send the door over to the {way}
drawer open:
  - open the drawer
  - pull the drawer out
  - take the drawer by its handle and pull
  - get the drawer open
  - slide the drawer out
  - draw the drawer towards you
  - pull out the drawer below the table
drawer close:
  - close the drawer
  - push the drawer in
  - take the drawer by its handle and push
  - shut the drawer
  - slide the drawer back in
  - get the drawer closed
  - push the drawer below the table shut
lift table:
  - pick up the {thing} block
  - lift the {thing} block off the table
  - grab the {thing} one and raise it
  - take the {thing} block from the table top
  - get hold of the {thing} block, then lift it
  - raise the {thing} cube
  - hold the {thing} block up above the table
lift slider:
  - pick the {thing} block out of the cabinet
  - lift the {thing} block off the shelf
  - grab the {thing} one behind the sliding door
  - take the {thing} block that is in the cabinet
  - raise the {thing} block in the slider
  - fetch the {thing} cube from the shelf
  - get the {thing} block out of the cabinet
lift drawer:
  - pick the {thing} block out of the drawer
  - lift the {thing} block that lies in the drawer
  - grab the {thing} one in the drawer
  - raise the {thing} block out of the drawer
  - fetch the {thing} cube from the drawer
  - get the {thing} block out of the open drawer
place slider:
  - put it in the cabinet
  - place the block on the shelf
  - set the block that you hold behind the sliding door
  - put the block away in the slider
  - leave the held block in the cabinet
  - stow it on the shelf
  - set this block down inside the cabinet
place drawer:
  - put it in the drawer
  - place the block in the open drawer
  - drop the block that you hold into the drawer
  - put the block away in the drawer
  - stow it in the drawer
  - set this block down inside the drawer
stack:
  - put it on another block
  - stack the blocks
  - set the block that you hold on top of another
  - build a tower with the held block
  - pile this block onto the other
  - place it on top of a block
unstack:
  - take the top block off
  - unstack the blocks
  - lift the upper block off the stack
  - remove the block that is on top
  - take the tower apart
  - pick the top block off the pile
light lightbulb:
  - turn {way} the bulb
  - switch the yellow light {way}
  - move the switch so that the lamp goes {way}
  - slide the switch to turn the light bulb {way}
  - put the yellow lamp {way}
  - make the bulb go {way}
light led:
  - turn {way} the led
  - switch the green light {way}
  - push the button so that the led goes {way}
  - tap the button to turn the green lamp {way}
  - put the green light {way}
  - make the led go {way}
sweep:
  - push the block into the drawer
  - sweep the block off the table into the drawer
  - drag the block over the edge, into the drawer
  - slide the block from the table top into the open drawer
  - shove the block into the drawer
  - send the block over the edge so that it drops in the drawer
