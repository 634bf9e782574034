"""BERT for inference. Importing the one in `transformers` takes longer than all of torch."""

from typing import Any

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor, nn

Hidden = Float[Tensor, "batch tokens width"]


def is_plain_bert(config: dict[str, Any]) -> bool:
    return (config.get("model_type"), config.get("hidden_act")) == ("bert", "gelu") and not (
        config.get("is_decoder") or config.get("position_embedding_type", "absolute") != "absolute"
    )


class Bert(nn.Module):
    """Its weights have the names of that library's `BertModel`, and are left unfilled."""

    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        width, inner = config["hidden_size"], config["intermediate_size"]
        self.heads = config["num_attention_heads"]

        def table(rows: str) -> nn.Module:
            return nn.Embedding.from_pretrained(torch.empty(config[rows], width))

        def norm() -> nn.Module:
            return nn.LayerNorm(width, config["layer_norm_eps"])

        def layer() -> nn.Module:
            own = {name: _Unfilled(width, width) for name in ("query", "key", "value")}
            mixed = _named(dense=_Unfilled(width, width), LayerNorm=norm())
            return _named(
                attention=nn.ModuleDict({"self": _named(**own), "output": mixed}),
                intermediate=_named(dense=_Unfilled(width, inner)),
                output=_named(dense=_Unfilled(inner, width), LayerNorm=norm()),
            )

        self.embeddings = _named(
            word_embeddings=table("vocab_size"),
            position_embeddings=table("max_position_embeddings"),
            token_type_embeddings=table("type_vocab_size"),
            LayerNorm=norm(),
        )
        layers = nn.ModuleList(layer() for _ in range(config["num_hidden_layers"]))
        self.encoder = _named(layer=layers)
        self.pooler = _named(dense=_Unfilled(width, width))  # Stored with the rest, and not used.

    def get_input_embeddings(self) -> nn.Module:
        return self.embeddings.word_embeddings

    def forward(
        self, input_ids: Int[Tensor, "batch tokens"], attention_mask: Int[Tensor, "batch tokens"]
    ) -> tuple[Hidden]:
        tables, visible = self.embeddings, attention_mask[:, None, None].bool()
        hidden = tables.word_embeddings(input_ids) + tables.token_type_embeddings.weight[0]
        hidden = tables.LayerNorm(hidden + tables.position_embeddings.weight[: hidden.shape[1]])
        for layer in self.encoder.layer:
            query, key, value = (
                project(hidden).unflatten(-1, (self.heads, -1)).transpose(1, 2)
                for project in layer.attention.self.values()
            )
            heard = F.scaled_dot_product_attention(query, key, value, visible).transpose(1, 2)
            mixed, output = layer.attention.output, layer.output
            hidden = mixed.LayerNorm(hidden + mixed.dense(heard.flatten(2)))
            inner = F.gelu(layer.intermediate.dense(hidden))
            hidden = output.LayerNorm(hidden + output.dense(inner))
        return (hidden,)


class _Unfilled(nn.Linear):
    def reset_parameters(self) -> None:
        """Loading fills the weights."""


def _named(**modules: nn.Module) -> Any:
    return nn.ModuleDict(modules)
