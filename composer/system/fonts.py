"""Fonts for text that is drawn into pictures and videos. Pillow's own has no accents."""

from functools import cache, lru_cache
from pathlib import Path

from matplotlib import get_data_path
from matplotlib.font_manager import FontEntry, fontManager
from matplotlib.ft2font import FT2Font
from PIL import ImageFont

BUNDLED = Path(get_data_path(), "fonts", "ttf")
DEFAULT = FontEntry(str(BUNDLED / "DejaVuSans.ttf"), name="DejaVu Sans")
"""It comes with matplotlib, and covers the Latin, Greek and Cyrillic scripts."""


def pillow_font(text: str, size: int) -> ImageFont.FreeTypeFont:
    """A font in which Pillow can draw `text`, as far as this machine has one."""
    return _opened(_best_font(frozenset(text)).fname, size)


def font_families(text: str) -> list[str]:
    """A value for matplotlib's `font.family`, which tries each family in turn for a character."""
    return list(dict.fromkeys([DEFAULT.name, _best_font(frozenset(text)).name]))


@lru_cache(256)
def _best_font(characters: frozenset[str]) -> FontEntry:
    """The default font if it has all the characters, or else the installed one that has most."""
    wanted = {ord(character) for character in characters if not character.isspace()}
    if wanted <= _code_points(DEFAULT.fname):
        return DEFAULT
    # Matplotlib's other fonts are for mathematics, or draw a placeholder for every character.
    installed = [font for font in fontManager.ttflist if Path(font.fname).parent != BUNDLED]
    regular = [font for font in installed if (font.style, font.weight) == ("normal", 400)]
    return max([DEFAULT, *regular], key=lambda font: len(wanted & _code_points(font.fname)))


@lru_cache(8)
def _code_points(file: str) -> frozenset[int]:
    """Matplotlib's list of fonts is cached on disk, and may name a file that has been removed."""
    return frozenset(FT2Font(file).get_charmap() if Path(file).is_file() else ())


@cache
def _opened(file: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)
