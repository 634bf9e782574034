"""How good a policy's slots are on a dataset's held-out episodes. It also draws them.

python benchmarks/slots.py RUN PICTURE.png [--masks MASKS.npz] [--yellow NAME]

`--masks` gives true masks of the first camera: for each episode N, the array `demo_N` of steps x
height x width, in which 0 is no object. `--yellow` takes the saturated yellow pixels as the true
mask of one thing, which suits a banana, and checks that it is one slot, named NAME, and chosen.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageDraw
from scipy.ndimage import binary_erosion

import composer
from composer.envs.catalogue import open_split
from composer.policy.settings import load_evaluation
from composer.runtime.planner import Step
from perception.metrics import STANDS_FOR, ious, owners

TILE, COLUMNS, ROWS = 320, 6, 4
LEAST_YELLOW = 0.002
"""The share of a frame from which it counts as showing the yellow thing."""


def drawn(image: np.ndarray, step: Step, camera: str) -> Image.Image:
    """Outlines each slot and writes its name. A star marks the chosen ones."""
    size = TILE, TILE * image.shape[0] // image.shape[1]
    canvas, texts = np.array(Image.fromarray(image).resize(size), float), []
    for slot, mask in enumerate(owners(step.camera_masks[camera])):
        if (mask := np.array(Image.fromarray(mask).resize(size, Image.NEAREST))).any():
            colour = 255 * np.array(colormaps["hsv"](slot * 0.381 % 1)[:3])
            canvas[mask] += 0.2 * (colour - canvas[mask])
            canvas[mask & ~binary_erosion(mask, iterations=2)] = colour
            text = "*" * (slot in step.slots) + step.slot_names[slot]
            texts.append((np.argwhere(mask).mean(0)[::-1].tolist(), text))
    picture = Image.fromarray(canvas.astype(np.uint8))
    for place, text in texts:
        ImageDraw.Draw(picture).text(place, text, "white", stroke_width=1, stroke_fill="black")
    return picture


def save_sheet(pictures: list[Image.Image], path: str) -> None:
    width, height = TILE, max(picture.height for picture in pictures)
    sheet = Image.new("RGB", (COLUMNS * width, -(-len(pictures) // COLUMNS) * height))
    for number, picture in enumerate(pictures):
        sheet.paste(picture, (number % COLUMNS * width, number // COLUMNS * height))
    sheet.save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("picture")
    parser.add_argument("--masks", type=np.load)
    parser.add_argument("--yellow")
    parser.add_argument("--all", action="store_true", help="draw the training episodes too")
    options = parser.parse_args()
    agent, data = composer.load(options.run), load_evaluation(options.run, []).data
    dataset, first = open_split(data.root, data), agent.policy.spec.scene_camera
    decisions, overlaps, yellow = [], [], []
    for episode in dataset if options.all else dataset.held_out():
        agent.reset()
        for time, frame in enumerate(episode):
            step = agent.act(frame)
            agent.executed(frame["action"])
            if options.masks:
                true = options.masks[f"demo_{episode.span.number}"][time]
                objects = true == np.unique(true[true > 0])[:, None, None]
                overlaps += [*ious(agent.masks(frame), objects).max(1)]
            if step.planned_at != time:
                continue
            decisions.append((frame["images"], step))
            if options.yellow:
                hue, saturation, value = (
                    Image.fromarray(frame["images"][first]).convert("HSV").split()
                )
                true = (abs(np.array(hue, int) - 32) < 14) & (np.minimum(saturation, value) > 90)
                if true.mean() > LEAST_YELLOW:
                    overlap = ious(step.masks, true[None])[0]
                    best = int(overlap.argmax())
                    one = overlap[best] > 0.5 and (overlap >= STANDS_FOR).sum() == 1
                    named, chosen = step.slot_names[best] == options.yellow, best in step.slots
                    yellow.append([overlap[best], one, named, chosen, one and named and chosen])
    if overlaps:
        print(f"Mean best IoU {np.mean(overlaps):.3f}, over {len(overlaps)} visible objects.")
    if yellow:
        figures = "IoU {:.2f}; one slot {:.1%}, named {:.1%}, chosen {:.1%}, all three {:.1%}"
        print(f"{len(yellow)} decisions show it. {figures.format(*np.mean(yellow, 0))}.")
    cameras = agent.policy.vision.slot_cameras
    shown = np.linspace(0, len(decisions) - 1, COLUMNS * ROWS // len(cameras)).astype(int)
    tiles = [drawn(decisions[n][0][c], decisions[n][1], c) for n in shown for c in cameras]
    save_sheet(tiles, options.picture)


if __name__ == "__main__":
    main()
