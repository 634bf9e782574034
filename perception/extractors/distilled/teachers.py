"""The pretrained models that label frames: a detector, a segmenter and a describer."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from jaxtyping import Float
from torch import Tensor
from torchvision.ops import box_convert, masks_to_boxes, nms, roi_align

from perception.extractors.distilled.instances import Image, Proposals
from perception.hub import pretrained, pretrained_tokenizer

GENERIC_NAMES = ("object", "toy", "container", "tool")
"""Queries beside the names, so that the detector also finds objects that no instruction names."""
ROBOTS = ("robot arm", "robot gripper")
SURROUNDINGS = ("table", "floor", "wall", "shadow")
MOST_BOXES = 28
FAINTEST = 0.06
"""Boxes below this share of the frame's best score are dropped. Absolute scores mean little."""
SEGMENTER_SIDE = 512
"""The segmenter's input size. It is half of SAM 2's own, at a quarter of the cost."""
NMS_IOU = 0.6
"""Of two boxes that overlap more than this, only the likelier is segmented."""
CUTOUT_MARGIN = 1.2
"""The side of the square that the describer sees, over the longer side of the object's box."""
CUTOUT_SIDE = 56
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CLIP = (0.481, 0.458, 0.408), (0.269, 0.261, 0.276)


class Teachers:
    def __init__(
        self, detector: str, segmenter: str, describer: str, device: torch.device, bf16: bool
    ) -> None:
        self.device, self.dtype = device, torch.bfloat16 if bf16 else torch.float32
        config = pretrained(transformers.Sam2Config, segmenter)
        config.prompt_encoder_config.image_size = SEGMENTER_SIDE
        config.vision_config.backbone_feature_sizes = [
            [SEGMENTER_SIDE // stride] * 2 for stride in (4, 8, 16)
        ]
        self.tokenizer = pretrained_tokenizer(detector)
        self.detector = self._load(transformers.OwlViTForObjectDetection, detector)
        self.segmenter = self._load(transformers.Sam2Model, segmenter, config=config)
        self.describer = self._load(transformers.AutoModel, describer)

    @torch.no_grad()
    def queries(self, names: Sequence[str]) -> Float[Tensor, "queries channels"]:
        """Embeds the detector's text queries. The first name, the robot's, gives way to
        `ROBOTS`."""
        texts = [
            f"a photo of a {name}" for name in (*SURROUNDINGS, *GENERIC_NAMES, *ROBOTS, *names[1:])
        ]
        tokens = self.tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        return self.detector.owlvit.get_text_features(**tokens.to(self.device)).pooler_output

    @torch.no_grad()
    def propose(self, image: Image, queries: Tensor) -> Proposals:
        """Detects boxes in one image, and segments the best of them."""
        pixels = image.to(self.device).permute(2, 0, 1)[None] / 255
        boxes, scores = self._detect(pixels, queries)
        surroundings, objects, robots, names = scores.tensor_split(
            torch.tensor([len(SURROUNDINGS), len(GENERIC_NAMES), len(ROBOTS)]).cumsum(0), dim=1
        )
        names = torch.cat([robots.amax(1, keepdim=True), names], 1)
        score, surroundings = objects.amax(1).maximum(names.amax(1)), surroundings.amax(1)
        rank = score * (score > surroundings / 2)
        kept = nms(boxes, rank, NMS_IOU)[:MOST_BOXES]
        kept = kept[rank[kept] >= FAINTEST * rank.max()]
        masks, quality = self._segment(pixels, boxes[kept])
        parts = masks, quality, score[kept], surroundings[kept], names[kept]
        return Proposals(*(part.cpu() for part in parts))

    @torch.no_grad()
    def describe(
        self, image: Image, masks: Float[Tensor, "objects height width"]
    ) -> Float[Tensor, "objects channels"]:
        """Embeds each object, cut out and enlarged so that its size and surroundings do not
        count."""
        if not len(masks):
            return torch.zeros(0, self.describer.config.hidden_size)
        boxes = box_convert(masks_to_boxes(masks) + torch.tensor([0, 0, 1, 1]), "xyxy", "cxcywh")
        boxes[:, 2:] = CUTOUT_MARGIN * boxes[:, 2:].amax(1, keepdim=True)
        alone = torch.full((), 0.5).lerp(image.permute(2, 0, 1) / 255, masks[:, None])
        squares = list(box_convert(boxes, "cxcywh", "xyxy")[:, None])
        cutouts = roi_align(alone - 0.5, squares, CUTOUT_SIDE, aligned=True) + 0.5
        pixels = self._input(cutouts.to(self.device), CUTOUT_SIDE, IMAGENET)
        return self.describer(pixel_values=pixels).last_hidden_state[:, 0].float().cpu()

    def _detect(self, pixels: Tensor, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Every patch's box, as shares of the image, and its score for each query."""
        side = self.detector.config.vision_config.image_size
        grid = self.detector.image_embedder(self._input(pixels, side, CLIP))[0]
        patches = grid.flatten(1, 2)
        scores = self.detector.class_predictor(patches, queries[None])[0][0].float().sigmoid()
        boxes = self.detector.box_predictor(patches, grid)[0].float()
        return box_convert(boxes, "cxcywh", "xyxy").clamp(0, 1), scores

    def _segment(self, pixels: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        found = self.segmenter(
            pixel_values=self._input(pixels, SEGMENTER_SIDE, IMAGENET),
            input_boxes=SEGMENTER_SIDE * boxes[None],
            multimask_output=False,
        )
        masks = F.interpolate(found.pred_masks[0].float(), pixels.shape[2:], mode="bicubic")
        return masks[:, 0], found.iou_scores[0, :, 0].float()

    def _input(self, pixels: Tensor, side: int, statistics: tuple[tuple, tuple]) -> Tensor:
        mean, deviation = pixels.new_tensor(statistics)[..., None, None]
        pixels = F.interpolate(pixels, side, mode="bicubic", antialias=True)
        return ((pixels - mean) / deviation).to(self.dtype)

    def _load(self, kind: Any, name: str, **options: Any) -> Any:
        return pretrained(kind, name, dtype=self.dtype, **options).to(self.device).eval()
