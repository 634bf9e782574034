# The sentences of Tabletop-v1, in the notation of wordings.yaml. `train` adds to that file's.
# Every `tune` and `exam` sentence has at least one word that no training sentence has.

lift:
  train:
    - lift the {a} right up, please
    - carefully raise the {a}
    - just pick the {a} up
  tune:
    - elevate the {a}
    - gently lift the {a} up
    - pick the {a} up from the surface
  exam:
    - heave the {a} up into the air
    - lift the {a} well clear of the tabletop
    - swiftly pick up the {a}

push:
  train:
    - carefully slide the {a} to the {side}
    - just push the {a} over to the {side}
    - drag the {a} to the {side}
  tune:
    - scoot the {a} over to the {side}
    - gently push the {a} {side}
    - slide the {a} {side} across the surface
  exam:
    - budge the {a} towards the {side}
    - push the {a} a short distance to the {side}
    - steadily slide the {a} to the {side}

turn:
  train:
    - carefully rotate the {a} to the {side}
    - just twist the {a} {side}
    - turn the {a} around to the {side}
  tune:
    - pivot the {a} to the {side}
    - gently rotate the {a} {side}
    - turn the {a} {side} on the spot
  exam:
    - twirl the {a} to the {side}
    - rotate the {a} a quarter turn to the {side}
    - smoothly twist the {a} to the {side}

place:
  train:
    - carefully put the {a} in the bowl
    - just drop the {a} into the dish
    - lower the {a} into the bowl
  tune:
    - transfer the {a} to the bowl
    - gently set the {a} in the dish
    - put the {a} in the white container
  exam:
    - deposit the {a} in the bowl
    - put the {a} into the ceramic dish
    - neatly place the {a} inside the bowl

stack:
  train:
    - carefully stack the {a} on the {b}
    - just put the {a} on the {b}
    - lay the {a} on top of the {b}
  tune:
    - rest the {a} on the {b}
    - gently stack the {a} onto the {b}
    - put the {a} atop the {b}
  exam:
    - perch the {a} on top of the {b}
    - set the {a} on the upper face of the {b}
    - neatly stack the {a} on the {b}

open_drawer:
  train:
    - carefully pull the drawer out
    - just open the drawer
    - drag the drawer open
  tune:
    - draw the drawer out
    - gently pull the drawer open
    - open the drawer of the cupboard
  exam:
    - yank the drawer open
    - pull the drawer out by its knob
    - open the drawer completely

close_drawer:
  train:
    - carefully push the drawer in
    - just close the drawer
    - nudge the drawer closed
  tune:
    - ease the drawer shut
    - gently push the drawer closed
    - close the drawer of the cupboard
  exam:
    - slam the drawer shut
    - push the drawer in by its knob
    - close the drawer completely

press:
  train:
    - carefully press the button
    - just hit the button
    - hold the yellow button down
  tune:
    - poke the yellow button
    - gently press the button
    - push the button with a finger
  exam:
    - depress the yellow button
    - press the round yellow buzzer
    - firmly push the button down

tip:
  train:
    - carefully lay the bottle down
    - just knock the bottle down
    - shove the bottle over
  tune:
    - knock the purple bottle over sideways
    - gently tip the bottle over
    - lay the bottle flat on the surface
  exam:
    - send the bottle tumbling over
    - knock the purple flask over
    - swiftly topple the bottle

pour:
  train:
    - carefully pour from the bottle
    - just empty the bottle
    - hold the bottle and pour a drink
  tune:
    - drain the purple bottle
    - gently pour from the bottle
    - pour some juice from the bottle
  exam:
    - decant the purple bottle
    - pour the liquid out of the bottle
    - steadily pour water from the bottle
