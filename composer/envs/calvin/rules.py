"""CALVIN's 34 tasks as changes to a symbolic state."""

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

COLOURS = ("red", "blue", "pink")
IN_CABINET = {"slider_right", "slider_left"}


class State(NamedTuple):
    """The fields' order and values are CALVIN's, since their printed form seeds a start."""

    led: int
    lightbulb: int
    slider: str
    drawer: str
    red_block: str
    blue_block: str
    pink_block: str
    grasped: int

    def blocks(self, *places: str) -> list[str]:
        return [colour for colour in COLOURS if getattr(self, f"{colour}_block") in places]

    def moved(self, **places: str) -> "State":
        changes: dict = {f"{colour}_block": place for colour, place in places.items()}
        after = self._replace(**changes)
        return after._replace(grasped=len(after.blocks("grasped")))


class Task(NamedTuple):
    kind: str
    thing: str = ""
    """A block's colour, or a light."""
    way: str = ""
    """A direction, a place or a setting."""

    @property
    def name(self) -> str:
        return NAMES[self.kind].format(thing=self.thing, way=self.way)

    @property
    def category(self) -> str:
        """No chain has two tasks of one category."""
        return {"push": "rotate", "lift": f"lift from {self.way}"}.get(self.kind, self.kind)


NAMES = {
    "rotate": "rotate_{thing}_block_{way}",
    "push": "push_{thing}_block_{way}",
    "slider": "move_slider_{way}",
    "drawer": "{way}_drawer",
    "lift": "lift_{thing}_block_{way}",
    "place": "place_in_{way}",
    "stack": "stack_block",
    "unstack": "unstack_block",
    "light": "turn_{way}_{thing}",
    "sweep": "push_into_drawer",
}
TASKS = [
    *(Task(*parts) for parts in product(("rotate", "push"), COLOURS, ("right", "left"))),
    *(Task("slider", way=way) for way in ("left", "right")),
    *(Task("drawer", way=way) for way in ("open", "close")),
    *(Task("lift", *parts) for parts in product(COLOURS, ("table", "slider", "drawer"))),
    *(Task("place", way=way) for way in ("slider", "drawer")),
    Task("stack"),
    Task("unstack"),
    *(Task("light", *parts) for parts in product(("lightbulb", "led"), ("on", "off"))),
    Task("sweep"),
]
"""In CALVIN's order, on which its chains depend."""


@cache
def outcome(state: State, task: Task) -> State | None:
    """The state after the task, if it can be done, and in just one way."""
    outcomes = list(_outcomes(state, task))
    return outcomes[0] if len(outcomes) == 1 else None


def _outcomes(state: State, task: Task) -> Iterator[State]:
    held, on_table, is_open = state.blocks("grasped"), state.blocks("table"), state.drawer == "open"
    if bool(held) != (task.kind in ("place", "stack")):
        return
    match task:
        case ("rotate" | "push", colour, _) if colour in on_table:
            yield state
        case ("slider", _, side) if state.slider != side:
            yield state._replace(slider=side)
        case ("drawer", _, way) if is_open == (way == "close"):
            yield state._replace(drawer="closed" if is_open else "open")
        case ("lift", colour, place) if place != "drawer" or is_open:
            uncovered = IN_CABINET - {f"slider_{state.slider}"}
            if colour in state.blocks(*(uncovered if place == "slider" else [place])):
                yield state.moved(**{colour: "grasped"})
        case ("place", _, "slider"):
            # CALVIN books the block to the side that the door covers, and its chains rest on that.
            yield state.moved(**{held[0]: f"slider_{state.slider}"})
        case ("place", _, "drawer") if is_open:
            yield state.moved(**{held[0]: "drawer"})
        case ("stack", _, _):
            for base in on_table:
                yield state.moved(**{held[0]: "stacked_top", base: "stacked_bottom"})
        case ("unstack", _, _) if stacked := state.blocks("stacked_top", "stacked_bottom"):
            yield state.moved(**dict.fromkeys(stacked, "table"))
        case ("light", light, way) if getattr(state, light) == (way == "off"):
            change: dict = {light: int(way == "on")}
            yield state._replace(**change)
        case ("sweep", _, _) if is_open and len(state.blocks(*IN_CABINET)) == 2:
            yield from (state.moved(**{colour: "drawer"}) for colour in on_table)
