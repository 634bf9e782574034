"""A contact sheet: a dataset at a glance."""

from contextlib import suppress

import numpy as np
from PIL import Image, ImageDraw

from composer.data.dataset import Dataset, Unreadable
from composer.data.images import within
from composer.system.fonts import pillow_font

EPISODES_DRAWN, MOMENTS, TILE, CAPTION = 8, 4, 128, 16
"""Rows, images of each camera in a row, and the heights of an image and a caption in pixels."""


def contact_sheet(dataset: Dataset) -> Image.Image:
    """A row for each of some episodes, with every camera from its start to its end."""
    episodes = dataset.sample(EPISODES_DRAWN)
    cameras = len(dataset.example()["images"])
    size = (max(cameras, 1) * MOMENTS * TILE, len(episodes) * (TILE + CAPTION))
    sheet = Image.new("RGB", size, "white")
    for row, episode in enumerate(episodes):
        top = row * (TILE + CAPTION)
        caption = f"{episode.span.number}: {' '.join(episode.span.instruction.split())}"
        ImageDraw.Draw(sheet).text((2, top + 1), caption, "black", pillow_font(caption, 12))
        for moment, step in enumerate(np.linspace(0, len(episode) - 1, MOMENTS).astype(int)):
            with suppress(Unreadable, TypeError):  # It is among the faults, and its tile is blank.
                for camera, image in enumerate(episode[step]["images"].values()):
                    height, width = within((TILE * image.shape[0], TILE * image.shape[1]), TILE)
                    tile = Image.fromarray(image).resize((width, height))
                    sheet.paste(tile, ((camera * MOMENTS + moment) * TILE, top + CAPTION))
    return sheet
