# Sentences for each kind of task. No sentence belongs to two splits: `train` goes into
# demonstrations, `tune` is for choosing settings, and `exam` is for final figures alone.
# {a} and {b} are the first and second block, such as "red cube"; {side} is left or right.
nouns: [block, cube]

# Each training sentence is also used in these frames.
frames: ["{}", "{} for me", "robot, {}", "now {}, thanks"]

lift:
  train:
    - lift the {a}
    - pick up the {a}
    - raise the {a}
    - grab the {a} and lift it
    - hold the {a} in the air
    - take the {a} off the table
    - grasp the {a} and raise it up
    - please lift up the {a}
    - go get the {a} and hold it up
    - bring the {a} up
    - hoist the {a}
    - find the {a}, then pick it up
    - get the {a} into the air
    - move the {a} upwards
    - carry the {a} straight up
  tune:
    - raise the {a} into the air
    - can you lift the {a} up
    - take hold of the {a} and bring it up
  exam:
    - pick the {a} up off the table
    - grasp the {a}, then lift it high
    - hold up the {a}

push:
  train:
    - push the {a} to the {side}
    - slide the {a} {side}
    - shove the {a} to the {side}
    - move the {a} {side} along the table
    - nudge the {a} towards the {side}
    - go push the {a} {side}
    - sweep the {a} to the {side} side
    - please slide the {a} over to the {side}
    - to the {side}, push the {a}
    - find the {a} and shift it {side}
    - give the {a} a push to the {side}
    - bring the {a} further {side}
    - knock the {a} {side} across the table
  tune:
    - shift the {a} over to the {side}
    - can you push the {a} {side}
    - nudge the {a} {side} along the table
  exam:
    - slide the {a} towards the {side} side
    - push the {a} a little to the {side}
    - give the {a} a shove to the {side}

turn:
  train:
    - turn the {a} to the {side}
    - rotate the {a} {side}
    - twist the {a} to the {side}
    - spin the {a} {side}
    - grab the {a} and turn it {side}
    - take the {a} and rotate it to the {side}
    - please rotate the {a} towards the {side}
    - give the {a} a turn to the {side}
    - to the {side}, twist the {a}
    - go swivel the {a} {side}
    - find the {a}, then spin it to the {side}
    - pick up the {a} and twist it {side}
    - hold the {a} and rotate it {side}
  tune:
    - swivel the {a} to the {side}
    - can you turn the {a} {side}
    - take hold of the {a} and spin it {side}
  exam:
    - grasp the {a}, then rotate it {side}
    - turn the {a} a little to the {side}
    - give the {a} a twist to the {side}

place:
  train:
    - put the {a} in the bowl
    - place the {a} into the bowl
    - drop the {a} in the dish
    - move the {a} to the bowl
    - pick up the {a} and put it in the bowl
    - the {a} goes in the bowl
    - set the {a} down inside the bowl
    - please carry the {a} to the dish
    - grab the {a}, then drop it into the bowl
    - in the bowl, place the {a}
    - go store the {a} in the white bowl
    - lift the {a} and drop it in the dish
    - raise the {a} and set it into the bowl
    - get the {a} off the table and into the bowl
  tune:
    - bring the {a} to the bowl
    - can you put the {a} inside the dish
    - lift the {a} into the bowl
  exam:
    - take the {a} and place it in the bowl
    - leave the {a} in the bowl
    - put the {a} into the white dish

stack:
  train:
    - stack the {a} on the {b}
    - put the {a} on top of the {b}
    - place the {a} onto the {b}
    - set the {a} down on the {b}
    - pick up the {a} and stack it on the {b}
    - the {a} goes on top of the {b}
    - move the {a} onto the {b}
    - please balance the {a} on the {b}
    - grab the {a}, then put it on the {b}
    - go pile the {a} on top of the {b}
    - build a tower with the {a} above the {b}
    - lift the {a} and set it on the {b}
    - raise the {a} and lower it onto the {b}
    - get the {a} up on the {b}
  tune:
    - rest the {a} on the {b}
    - can you stack the {a} onto the {b}
    - lift the {a} onto the {b}
  exam:
    - take the {a} and place it on the {b}
    - stack the {a} on top of the {b}
    - put the {a} down onto the {b}

open_drawer:
  train:
    - open the drawer
    - pull the drawer open
    - pull out the drawer
    - slide the drawer out
    - grab the handle and open the drawer
    - please open up the drawer
    - go pull the handle of the drawer
    - tug the drawer towards you
    - the drawer should be open
    - open the cabinet drawer all the way
    - move the drawer outwards
    - hold the handle and pull
  tune:
    - can you get the drawer open
    - draw the drawer out
    - take hold of the drawer and pull
  exam:
    - slide the drawer open
    - grasp the handle, then pull the drawer out
    - open the drawer fully

close_drawer:
  train:
    - close the drawer
    - push the drawer shut
    - push in the drawer
    - slide the drawer in
    - grab the handle and close the drawer
    - please shut the drawer
    - go push the handle of the drawer
    - shove the drawer back into the cabinet
    - the drawer should be closed
    - close the cabinet drawer all the way
    - move the drawer inwards
    - hold the handle and push
  tune:
    - can you get the drawer closed
    - press the drawer shut
    - take hold of the drawer and push
  exam:
    - slide the drawer shut
    - grasp the handle, then push the drawer in
    - close the drawer fully

press:
  train:
    - press the button
    - push the button
    - hit the yellow button
    - push down on the button
    - tap the button
    - please press the yellow button down
    - go click the button
    - find the button and push it
    - activate the switch
    - give the button a press
  tune:
    - can you hit the button
    - poke the yellow button
    - press the switch
  exam:
    - press down on the button
    - give the yellow button a tap
    - reach for the button and press it

tip:
  train:
    - tip over the bottle
    - knock the bottle over
    - topple the bottle
    - lay the bottle on its side
    - make the bottle fall
    - please knock down the purple bottle
    - go push the bottle over
    - grab the bottle and let it fall over
    - overturn the bottle
    - the bottle should be lying down
    - pick up the bottle and drop it on its side
    - turn the bottle over
  tune:
    - can you topple the purple bottle
    - lay down the bottle
    - take hold of the bottle and knock it down
  exam:
    - tip the purple bottle over
    - knock the bottle onto its side
    - make the bottle topple over

pour:
  train:
    - pour from the bottle
    - pick up the bottle and pour
    - pour out the bottle
    - empty the bottle
    - lift the bottle and tilt it to pour
    - please pour a drink from the purple bottle
    - go empty out the purple bottle
    - grab the bottle, then pour it out
    - serve a drink from the bottle
    - pour some water
    - tip the water out of the purple bottle
    - make the bottle pour
  tune:
    - can you pour the bottle
    - raise the bottle and empty it
    - pour me a drink
  exam:
    - take the bottle and pour from it
    - pour the water out of the bottle
    - hold the purple bottle up and pour
