"""Language models and demonstrations so small that a whole run takes a second."""

import json
import os

import numpy as np
import open_clip
import torch
from safetensors.torch import save_file
from transformers import BertConfig, BertModel, BertTokenizer

from composer.data.dataset import Frame
from composer.data.replay_buffer import write_replay_buffer

PRECISION = os.environ.get("COMPOSER_TEST_PRECISION", "auto")
"""Of the tests in which something has to learn."""
RECIPE = """
data: {root: dots.zarr}
encoder: {kind: conv, widths: [4]}
text: {clip: clip, words: words, queries: 1}
world: {kind: colour, slots: 3, appearance: 2, coverage: 0.2, forecast_steps: 1}
selector: {k: 1}
router: {width: 64, layers: 0, skills: 2}
head: {width: 32, blocks: 1, horizon: 4, rank: 2, dropout: 0.1}
stages:
  world: {train: [world], losses: {affinity: 1, forecast: 1}, steps: 4, batch_size: 2}
  policy:
    train: [selector, router, head]
    losses: {action: 1, hindsight: 0.1}
    steps: 8
    batch_size: 8
    optimizer: {kind: muon}
    ema: 0.9
  finetune:
    {train: [encoder, world, head], losses: {action: 1, affinity: 1}, steps: 3, batch_size: 2}
checkpoint: {every_steps: 2}
hardware: {precision: fp32}
evaluation: {episodes: 1, pictures: 0}
"""


def write_language_models(folder):
    """Untrained, as `clip` and `words`."""
    torch.manual_seed(0)
    vision = {"image_size": 16, "layers": 0, "width": 64}
    config = {
        "embed_dim": 8,
        "vision_cfg": vision,
        "text_cfg": {"width": 4, "heads": 1, "layers": 1},
    }
    clip = open_clip.CustomTextCLIP(**config)
    table = clip.text.token_embedding.weight.data
    table.copy_(table[torch.arange(len(table)) % 61])  # So that a stored copy compresses.
    (folder / "clip").mkdir()
    (folder / "clip/open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    save_file(clip.state_dict(), folder / "clip/open_clip_model.safetensors")

    letters = [*"abcdefghijklmnopqrstuvwxyz"]
    words = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *["the", "red", "green", "blue"],
        *letters,
    ]
    sizes = {"hidden_size": 8, "intermediate_size": 8, "max_position_embeddings": 77}
    layers = {"num_hidden_layers": 1, "num_attention_heads": 1}
    BertModel(BertConfig(vocab_size=len(words), **sizes, **layers)).save_pretrained(
        folder / "words"
    )
    vocabulary = {word: number for number, word in enumerate(words)}
    BertTokenizer(vocabulary).save_pretrained(folder / "words")


def dots(episode, speed=1, zoom=1):
    """A red square that moves right, past a blue one."""
    frames = []
    for step in range(8):
        image, x, y = np.full((32, 32, 3), 200, np.uint8), 2 + 3 * step, 2 + 5 * episode
        image[y : y + 4, x : x + 4] = 220, 30, 30
        image[26:30, y : y + 4] = 30, 30, 220
        image = image.repeat(zoom, 0).repeat(zoom, 1)
        state, action = np.float32([x, y, step]), np.float32([speed * step, episode])
        frames.append(Frame(images={"top": image}, state=state, action=action))
    return frames


def write_dots(root, speed=1):
    write_replay_buffer(root, [dots(episode, speed) for episode in range(4)], {})
