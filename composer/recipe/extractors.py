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
    uses_encoder: ClassVar[bool] = True
    """Whether this kind calls the recipe's encoder. An encoder that nothing calls is not built."""

    slots: Count = 14
    """The number of slots for each camera. A slot describes one object, so allow the most objects
    that are ever in view, plus 2. Spare slots stay empty."""
    position_code: Annotated[float, Field(ge=0)] = 1.0
    """How much position counts, against appearance, when tracking keeps each object in its slot
    from frame to frame."""
    neighbours: CountOrZero = 0
    """The dynamics predict each slot from itself and from this many of its nearest slots."""
    forecast_steps: Count = 3
    """How many steps ahead the dynamics predict, in training and in planning."""
    kind: str

    @property
    def slot_cameras(self) -> int | None:
        """How many cameras give slots, counted from the first. None means all."""
        return getattr(self, "cameras", 1)


class ColourWorld(World):
    extra_losses = frozenset({"background", "saliency", "affinity", "reconstruction", "next_frame"})

    kind: Literal["colour"] = "colour"
    appearance: Count = 8
    """The number of learned appearance features in each slot."""
    skew: bool = False
    """If true, each slot also holds the third moments of its mask, which tell which way an
    asymmetric object points."""
    grouping: Literal["affinity", "textbook"] = "affinity"
    """How pixels are grouped into slots. `affinity` clusters them in a learned embedding of colour
    and position. `textbook` runs Slot Attention on the same embedding, with learned starting slots
    and a GRU."""
    iterations: Count = 2
    """The number of rounds in which the slots compete for pixels."""
    coverage: Annotated[float, Field(gt=0, le=1)] = 0.25
    """The largest share of the image that all objects together ever fill."""
    smallest: Share = 0.001
    """The smallest share of the image that counts as an object."""
    reach: Annotated[float, Field(gt=0)] = 0.25
    """How far apart two pixels of the same colour may be and still belong to one object. 1 is half
    the image's side."""
    scenes: Count = 1
    """The largest number of different backgrounds in the data."""
    rarity: Share = 0.01
    """A colour that fills less than this share of a background is taken for an object that never
    moved, such as a button."""
    motion_cue: bool = True
    """If true, grouping starts from the forecast slots, which keeps touching objects of one colour
    apart."""


class DistilledWorld(World):
    pretrained = ("detector", "segmenter", "describer")
    uses_encoder = False

    kind: Literal["distilled"] = "distilled"
    slots: Annotated[int, Field(ge=1, le=128)] = 14
    cameras: Count | None = None
    """How many cameras give slots, counted from the first. The others give dense features. Null
    means that all give slots."""
    names: list[Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]] = []
    """The names of objects to look for, beside those that the instructions mention. List them in
    English if the instructions are in another language."""
    frames: Count = 48
    """How many frames the teachers label. The teachers are three pretrained models whose labels
    train the small extractor. Each further camera adds half as many frames."""
    steady: bool = True
    """If true, the first camera's slots are corrected when that camera is bumped. The shift is
    measured from where the robot appears in the image."""
    skew: bool = False
    """If true, each slot also holds the third moments of its mask, which tell which way an
    asymmetric object points."""
    detector: str = "google/owlvit-base-patch32"
    """The teacher that finds objects. It is the Hub id or the folder of an OWL-ViT model."""
    segmenter: str = "facebook/sam2.1-hiera-tiny"
    """The teacher that outlines the objects. It is the Hub id or the folder of a SAM 2 model."""
    describer: str = "facebook/dinov2-small"
    """The teacher whose features tell the objects apart. It is the Hub id or the folder of a DINOv2
    model."""


class SlotAttentionWorld(World):
    extra_losses = frozenset({"reconstruction"})

    kind: Literal["slot_attention"] = "slot_attention"
    cameras: Count | None = None
    """How many cameras give slots, counted from the first. The others give dense features. Null
    means that all give slots."""
    latent: Count = 32
    """The number of learned features in each slot."""
    iterations: Count = 3
    """The number of rounds in which the slots compete for the encoder's features."""


class PluginExtractor(World):
    """The settings of another package's extractor. A subclass's fields are its keys in a recipe."""

    cameras: Count | None = None

    @abstractmethod
    def build(self, inputs: "Inputs") -> "Extractor": ...


EXTRACTORS = Kinds(
    "composer.extractors", (ColourWorld, DistilledWorld, SlotAttentionWorld), PluginExtractor
)
