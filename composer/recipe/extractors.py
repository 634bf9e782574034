"""The `world` section: the world model, and the kinds of slot extractor that it can have."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field, StringConstraints

from composer.recipe.section import Count, CountOrZero, Kinds, Section, Share

if TYPE_CHECKING:  # This loads torch, which checking a recipe must not wait for.
    from perception.extractors.base import Extractor, Inputs


class World(Section):
    extra_losses: ClassVar[frozenset[str]] = frozenset()
    """The extractor-specific losses that this kind computes."""
    pretrained: ClassVar[tuple[str, ...]] = ()
    """The keys that name a Hugging Face model, which is checked before training starts."""

    slots: Count = 14
    """For each camera: the most objects in view, plus 2. Spare slots stay empty."""
    position_code: Annotated[float, Field(ge=0)] = 1.0
    """The weight of position in keeping each object in its slot."""
    neighbours: CountOrZero = 0
    """Slots that each one hears from in the dynamics."""
    forecast_steps: Count = 3
    """Steps ahead, in training and in planning."""
    kind: str

    @property
    def slot_cameras(self) -> int | None:
        """How many cameras give slots, counted from the first. None means all."""
        return getattr(self, "cameras", 1)


class ColourWorld(World):
    extra_losses = frozenset({"background", "saliency", "affinity", "reconstruction", "next_frame"})

    kind: Literal["colour"] = "colour"
    appearance: Count = 8
    """Learned numbers in a slot."""
    skew: bool = False
    """Whether slots also hold third moments, which tell which way a lopsided thing points."""
    grouping: Literal["affinity", "textbook"] = "affinity"
    """`textbook` groups the same colours and positions with learned starts and a GRU."""
    iterations: Count = 2
    """Rounds of slot attention."""
    coverage: Annotated[float, Field(gt=0, le=1)] = 0.25
    """The largest share of the image that all objects fill."""
    smallest: Share = 0.001
    """The least share that one object fills."""
    reach: Annotated[float, Field(gt=0)] = 0.25
    """How far apart like-coloured pixels of one object may be. 1 is half the image."""
    scenes: Count = 1
    """The most backgrounds in the data."""
    rarity: Share = 0.01
    """The share of a background below which a colour counts as an object that stood still."""
    motion_cue: bool = True
    """Whether forecasts seed the slots."""


class DistilledWorld(World):
    pretrained = ("detector", "segmenter", "describer")

    kind: Literal["distilled"] = "distilled"
    slots: Annotated[int, Field(ge=1, le=128)] = 14
    cameras: Count | None = None
    """How many cameras give slots, from the first. Null takes all. The rest are whole views."""
    names: list[Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]] = []
    """Things to look for and to name, beside those that the instructions mention."""
    frames: Count = 48
    """How many frames the teachers label. Each further camera adds half as many."""
    steady: bool = True
    """Whether the first camera's slots are corrected for a bump, by where it shows the robot."""
    detector: str = "google/owlvit-base-patch32"
    """The teacher that finds things: an OWL-ViT, by its Hub id or its folder."""
    segmenter: str = "facebook/sam2.1-hiera-tiny"
    """The teacher that outlines them: a SAM 2."""
    describer: str = "facebook/dinov2-small"
    """The teacher that tells them apart: a DINOv2."""


class SlotAttentionWorld(World):
    extra_losses = frozenset({"reconstruction"})

    kind: Literal["slot_attention"] = "slot_attention"
    cameras: Count | None = None
    """How many cameras give slots, from the first. Null takes all. The rest are whole views."""
    latent: Count = 32
    """Learned numbers in a slot."""
    iterations: Count = 3
    """Rounds of slot attention."""


class PluginExtractor(World):
    """The settings of another package's extractor. A subclass's fields are its keys in a recipe."""

    cameras: Count | None = None

    @abstractmethod
    def build(self, inputs: "Inputs") -> "Extractor": ...


EXTRACTORS = Kinds(
    "composer.extractors", (ColourWorld, DistilledWorld, SlotAttentionWorld), PluginExtractor
)
