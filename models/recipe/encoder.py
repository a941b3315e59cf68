"""Tunes LoRA adapters and a head on an encoder of BERT's family, in the layout of src/arch/bert.

It computes in bfloat16 on batches of equally long texts, so that one core gets through it.
"""

import json
import pickle
import random
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import steps
import torch
from regression import SHAPES
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch.nn import functional

RANK, SCALE = 16, 2.0
TOKENS_PER_STEP = 900
STEPS_PER_SAVE = 100
# The parts of a checkpoint's layer that make up each of pg_enn's linear maps.
LINEARS = {
    "qkv": ["attention.self.query", "attention.self.key", "attention.self.value"],
    "output": ["attention.output.dense"],
    "up": ["intermediate.dense"],
    "down": ["output.dense"],
}
Tensors = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Lesson:
    text: str
    # An outlier has no stars.
    stars: tuple[float, ...] | None
    mix: int


class Encoder:
    def __init__(self, folder: Path, max_tokens: int) -> None:
        config = json.loads((folder / "config.json").read_text())
        self.layers, self.heads = config["num_hidden_layers"], config["num_attention_heads"]
        self.hidden, self.max_tokens = config["hidden_size"], max_tokens
        self.folder = folder
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        self.frozen = {k: v.bfloat16() for k, v in load_file(folder / "model.safetensors").items()}
        for layer in range(self.layers):
            for name, parts in LINEARS.items():
                for kind in ("weight", "bias"):
                    own = [self.frozen.pop(f"encoder.layer.{layer}.{it}.{kind}") for it in parts]
                    self.frozen[f"{layer}.{name}.{kind}"] = torch.cat(own)

    def ids(self, text: str) -> list[int]:
        """The start and the end of a long text, as the truncation `middle` has them."""
        ids = self.tokenizer.encode(text[: 12 * self.max_tokens]).ids
        if len(ids) < self.max_tokens:
            return list(ids)
        tail = text.encode()[-2 * self.max_tokens :].decode(errors="ignore")
        end = self.tokenizer.encode(tail.split(" ", 1)[-1]).ids[1:][-(self.max_tokens // 2) :]
        return list(ids[: self.max_tokens - len(end)] + end)

    def new_adapters(self) -> Tensors:
        adapters, chance = {}, torch.Generator().manual_seed(0)
        for layer in range(self.layers):
            for name in LINEARS:
                outputs, inputs = self.frozen[f"{layer}.{name}.weight"].shape
                down = torch.randn(RANK, inputs, generator=chance) / (3 * inputs) ** 0.5
                adapters[f"adapter.{layer}.{name}.down"] = down
                adapters[f"adapter.{layer}.{name}.up"] = torch.zeros(outputs, RANK)
        return adapters

    def norm(self, x: torch.Tensor, name: str) -> torch.Tensor:
        weight, bias = (self.frozen[f"{name}.LayerNorm.{it}"] for it in ("weight", "bias"))
        return functional.layer_norm(x, (self.hidden,), weight, bias, 1e-12)

    def linear(self, x: torch.Tensor, name: str, adapters: Tensors) -> torch.Tensor:
        plain = functional.linear(x, self.frozen[f"{name}.weight"], self.frozen[f"{name}.bias"])
        if f"adapter.{name}.up" not in adapters:
            return plain
        down, up = (adapters[f"adapter.{name}.{it}"].bfloat16() for it in ("down", "up"))
        return plain.addmm_(functional.linear(x, down), up.T, alpha=SCALE)

    def features(self, texts: Sequence[list[int]], adapters: Tensors) -> torch.Tensor:
        """The standardised mean of each text's tokens, which the head reads."""
        rows, width = len(texts), max(map(len, texts))
        ids = torch.tensor([it + [0] * (width - len(it)) for it in texts])
        is_token = torch.arange(width) < torch.tensor([len(it) for it in texts])[:, None]
        x = self.frozen["embeddings.word_embeddings.weight"][ids]
        x = x + self.frozen["embeddings.position_embeddings.weight"][:width]
        x = x + self.frozen["embeddings.token_type_embeddings.weight"][0]
        x = self.norm(x, "embeddings").flatten(0, 1)
        padding = torch.where(is_token, 0.0, -1e4)[:, None, None]
        for i in range(self.layers):
            qkv = self.linear(x, f"{i}.qkv", adapters).view(rows, width, 3, self.heads, -1)
            query, key, value = qkv.permute(2, 0, 3, 1, 4).float()
            scores = query @ key.mT * query.shape[-1] ** -0.5 + padding
            mixed = (scores.softmax(-1) @ value).transpose(1, 2).bfloat16().reshape(x.shape)
            x = x + self.linear(mixed, f"{i}.output", adapters)
            x = self.norm(x, f"encoder.layer.{i}.attention.output")
            wide = functional.gelu(self.linear(x, f"{i}.up", adapters))
            x = self.norm(x + self.linear(wide, f"{i}.down", adapters), f"encoder.layer.{i}.output")
        sums = (x.view(rows, width, -1).float() * is_token[..., None]).sum(1)
        return functional.layer_norm(sums, (self.hidden,))

    @torch.no_grad()
    def read(self, texts: Sequence[str], adapters: Tensors) -> np.ndarray:
        ids = list(map(self.ids, texts))
        found = np.zeros((len(texts), self.hidden), np.float32)
        for places in batches(ids, range(len(ids))):
            found[places] = self.features([ids[i] for i in places], adapters).numpy()
        return found


def batches(ids: Sequence[list[int]], places: Sequence[int]) -> Iterator[list[int]]:
    """Groups of texts of about one length."""
    batch: list[int] = []
    for place in sorted(places, key=lambda it: len(ids[it])):
        if batch and len(ids[place]) * (len(batch) + 1) > TOKENS_PER_STEP:
            yield batch
            batch = []
        batch.append(place)
    yield batch


def tune(
    encoder: Encoder, adapters: Tensors, lessons: Sequence[Lesson], learning_rate: float
) -> Tensors:
    """One pass over the lessons. It gives the adapters, and as `head` the three rows that read the
    verdict, how lukewarm it is, and whether the text is a review. An interrupted pass goes on."""
    ids = [encoder.ids(it.text) for it in lessons]
    plan = list(batches(ids, range(len(ids))))
    random.Random(0).shuffle(plan)
    is_review = torch.tensor([it.stars is not None for it in lessons]).float()
    stars = torch.tensor([it.stars or (0.0,) * 5 for it in lessons])
    mixes, shapes = torch.tensor([it.mix for it in lessons]), torch.from_numpy(SHAPES)

    head = {"head": torch.zeros(3, encoder.hidden), "head.bias": torch.zeros(3)}
    biases = torch.zeros(int(mixes.max()) + 1, 5).index_add(0, mixes, stars).add(1).log()
    trained = {k: v.clone().requires_grad_() for k, v in (adapters | head).items()}
    trained["biases"] = biases.requires_grad_()
    groups = [{"params": [trained[it] for it in names]} for names in (adapters, head, ["biases"])]
    adam = torch.optim.Adam(groups, betas=(0.9, 0.98), fused=True)

    path, done = steps.path_for("tuning", (lessons, learning_rate, encoder.layers)), 0
    if path.exists():
        done, values, moments = pickle.loads(path.read_bytes())
        adam.load_state_dict(moments)
        for name, value in values.items():
            trained[name].data.copy_(value)
    started, total = time.process_time(), 0.0
    for step, places in enumerate(plan[done:], done + 1):
        decay = 1 - (step - 1) / len(plan)
        # The adapters wait for the head, whose first gradients are noise.
        rates = [learning_rate * min(1, step / 80), 1e-3, 1e-2]
        for group, rate in zip(adam.param_groups, rates, strict=True):
            group["lr"] = rate * decay
        features = encoder.features([ids[i] for i in places], trained)
        outputs = functional.linear(features, trained["head"], trained["head.bias"])
        logits = outputs[:, :2] @ shapes + trained["biases"][mixes[places]]
        losses = -(stars[places] * logits.log_softmax(1)).sum(1)
        losses += 0.5 * functional.binary_cross_entropy_with_logits(
            outputs[:, 2], is_review[places], reduction="none"
        )
        adam.zero_grad()
        # A batch of short texts has more of them, and counts for a little more.
        (losses.sum() / len(places) ** 0.5).backward()
        adam.step()
        total += losses.mean().item()
        if step % STEPS_PER_SAVE == 0 or step == len(plan):
            steps.save(path, (step, {k: v.detach() for k, v in trained.items()}, adam.state_dict()))
            seconds, mean, total = time.process_time() - started, total / STEPS_PER_SAVE, 0.0
            print(f"step {step} of {len(plan)}: {seconds:.0f} s, loss {mean:.3f}", file=sys.stderr)
    return {name: value.detach() for name, value in trained.items()}
