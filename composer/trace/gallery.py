"""The things that slots found over many episodes, and how often each was chosen for each task."""

import io
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from matplotlib.colors import rgb_to_hsv
from PIL import Image
from scipy.ndimage import binary_dilation

from composer.system.errors import InputError
from composer.trace.html import data_url
from composer.trace.saved import SavedTrace, slot_name
from perception.metrics import OWNS

PICTURES = 3
"""Of each thing, from different episodes. Several show whether a name covers different objects."""
SIDE = 96
MARGIN = 1.5
"""A picture is this many times as wide as its thing."""
HUES = {15: "red", 45: "orange", 70: "yellow", 170: "green", 260: "blue", 335: "purple", 361: "red"}
"""The hue, in degrees, below which each word applies."""
UNNAMED = "unnamed"


class Sighting(NamedTuple):
    trace: SavedTrace
    """Without its lines, so that a gallery never holds a whole run in memory."""
    decision: int
    slot: int
    is_chosen: bool

    def view(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The image and the slot's pixels, unless it has none or the `.npz` file is unreadable."""
        try:
            image, mask = self.trace.view(self.decision, self.slot)
        except InputError:
            return None
        return (image, mask > OWNS) if (mask > OWNS).any() else None


@dataclass
class Thing:
    sightings: list[Sighting] = field(default_factory=list)
    """One for each episode in which it was found."""
    chosen: Counter[str] = field(default_factory=Counter)
    """For each task, the decisions that chose it."""

    def pictures(self) -> list[str]:
        """Data URLs, if possible from decisions that chose it."""
        best = sorted(self.sightings, key=lambda seen: not seen.is_chosen)[:PICTURES]
        return [_picture(*view) for seen in best if (view := seen.view())]


class Gallery:
    """Things go by their names. A slot without one counts only when chosen, and goes by colour."""

    def __init__(self) -> None:
        self.things: defaultdict[str, Thing] = defaultdict(Thing)
        self.decisions: Counter[str] = Counter()

    def add(self, trace: SavedTrace) -> None:
        files, tasks = SavedTrace(trace.path, trace.entry, []), trace.tasks
        found: dict[str, Sighting] = {}
        colours: dict[int, str] = {}
        for decision, line in enumerate(trace.decisions):
            chosen, task = set(), tasks[line["step"]]
            for slot in range(len(line.get("slot_scores", []))):
                seen = Sighting(files, decision, slot, slot in line["slots"])
                name = slot_name(line, slot)
                if seen.is_chosen:
                    if not name and slot not in colours:
                        colours[slot] = _described(seen)
                    name = name or colours[slot]
                    chosen.add(name)
                if name and (name not in found or seen.is_chosen > found[name].is_chosen):
                    found[name] = seen
            self.decisions[task] += 1
            for name in chosen:
                self.things[name].chosen[task] += 1
        for name, seen in found.items():
            self.things[name].sightings.append(seen)

    def ranked(self) -> list[tuple[str, Thing]]:
        """The most chosen first, and then the most often found."""
        return sorted(
            self.things.items(), key=lambda own: (-own[1].chosen.total(), -len(own[1].sightings))
        )

    def shares(self, thing: Thing) -> list[tuple[str, float]]:
        """The share of each task's decisions that chose the thing, the largest first."""
        shares = {task: count / self.decisions[task] for task, count in thing.chosen.items()}
        return sorted(shares.items(), key=lambda own: -own[1])


def _described(seen: Sighting) -> str:
    """A slot's number means nothing in another episode, but its colour does."""
    if not (view := seen.view()):
        return UNNAMED
    image, pixels = view
    hue, saturation, value = rgb_to_hsv(np.median(image[pixels], axis=0) / 255)
    if saturation < 0.2 or value < 0.2:
        return f"{UNNAMED}, {'black' if value < 0.2 else 'grey' if value < 0.85 else 'white'}"
    return f"{UNNAMED}, {next(word for end, word in HUES.items() if 360 * hue < end)}"


def _picture(image: np.ndarray, pixels: np.ndarray) -> str:
    """A square around the pixels, with all else dimmed."""
    lit = np.where(binary_dilation(pixels)[..., None], image, image // 3)
    where = np.argwhere(pixels)
    low, high = where.min(0), where.max(0) + 1
    side = min(round(MARGIN * (high - low).max()) + 4, max(pixels.shape))
    room = np.maximum(np.subtract(pixels.shape, side), 0)
    top, left = np.clip((low + high - side) // 2, 0, room).tolist()
    square, jpeg = Image.fromarray(lit).crop((left, top, left + side, top + side)), io.BytesIO()
    square.resize((SIDE, SIDE)).save(jpeg, "jpeg", quality=85)
    return data_url("jpeg", jpeg.getvalue())
