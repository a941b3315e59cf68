"""The same encoder in ONNX Runtime and PyTorch, as a Python job would run it."""

import functools
import itertools
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import torch
from common import DEVICE, THREADS
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer
from transformers import AutoModel

BACKBONE = Path(os.environ["ENN_BACKBONE"])
MAX_TOKENS = 128

Ids: TypeAlias = NDArray[np.int64]
Encoder = Callable[[Ids, Ids], object]

torch.set_num_threads(THREADS)
TOKENIZER = Tokenizer.from_file(str(BACKBONE / "tokenizer.json"))
TOKENIZER.enable_truncation(MAX_TOKENS)
TOKENIZER.enable_padding()


def onnx(file: str) -> Encoder:
    import onnxruntime  # Here, because a GPU host needs none.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}")
    session = onnxruntime.InferenceSession(path, options)
    return lambda ids, mask: session.run(
        None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    )


def pytorch(dtype: torch.dtype) -> Encoder:
    model = AutoModel.from_pretrained(BACKBONE, dtype=dtype).eval().requires_grad_(False).to(DEVICE)

    def encode(ids: Ids, mask: Ids) -> object:
        states = model(*(torch.from_numpy(array).to(DEVICE) for array in (ids, mask)))
        return states.last_hidden_state[:, 0].cpu()

    return encode


@functools.cache
def frozen_encoder() -> torch.nn.Module:
    model: torch.nn.Module = AutoModel.from_pretrained(BACKBONE).eval().requires_grad_(False)
    return model.to(DEVICE)


def mean_vectors(texts: Sequence[str]) -> list[NDArray[np.float32]]:
    """Each text's mean token, scaled to length 1, as sentence-transformers gives it."""
    model = frozen_encoder()
    vectors: list[NDArray[np.float32]] = []
    for start in range(0, len(texts), 32):
        encoded = TOKENIZER.encode_batch(list(texts[start : start + 32]))
        ids, mask = (
            torch.tensor([getattr(it, field) for it in encoded], device=DEVICE)
            for field in ("ids", "attention_mask")
        )
        sums = (model(ids, mask).last_hidden_state * mask[..., None]).sum(1)
        vectors.extend(torch.nn.functional.normalize(sums).cpu().numpy())
    return vectors


def rows_a_second(encoder: Encoder, texts: Sequence[str], batch: int, most_seconds: float) -> float:
    """Tokenizing included. Batches are of similar lengths, which spares the peer most padding."""
    ordered = sorted(texts, key=len)
    batches = [ordered[i : i + batch] for i in range(0, len(ordered), batch)]
    # Shuffled, so that a peer that runs out of time has still seen a fair sample.
    order = np.random.default_rng(0).permutation(len(batches))
    done, started = 0, time.perf_counter()
    for chosen in (batches[i] for i in order):
        encoded = TOKENIZER.encode_batch(chosen)
        encoder(np.array([e.ids for e in encoded]), np.array([e.attention_mask for e in encoded]))
        done += len(chosen)
        if time.perf_counter() - started > most_seconds:
            break
    return done / (time.perf_counter() - started)


class Adapted(torch.nn.Module):
    """A frozen linear map with a rank-16 adapter."""

    def __init__(self, frozen: torch.nn.Linear) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = torch.nn.Linear(frozen.in_features, 16, bias=False)
        self.up = torch.nn.Linear(16, frozen.out_features, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        result: torch.Tensor = self.frozen(x) + 2 * self.up(self.down(x))
        return result


def training_step(tuning: str, rows: int, tokens: int) -> Callable[[], None]:
    """Forward, backward, clipping and Adam: in f32, or on a GPU with bf16 products."""
    model = AutoModel.from_pretrained(BACKBONE, attention_probs_dropout_prob=0.0).train()
    if tuning == "adapter":
        model.requires_grad_(False)
        for parent in list(model.encoder.modules()):
            for name, child in list(parent.named_children()):
                if isinstance(child, torch.nn.Linear):
                    setattr(parent, name, Adapted(child))
    head = torch.nn.Linear(model.to(DEVICE).config.hidden_size, 2, device=DEVICE)
    everything = itertools.chain(model.parameters(), head.parameters())
    trained = [parameter for parameter in everything if parameter.requires_grad]
    adam = torch.optim.Adam(trained, lr=1e-5, fused=True)
    ids, labels = torch.randint(1000, 20000, (rows, tokens)), torch.randint(2, (rows,))

    def step() -> None:
        adam.zero_grad()
        with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE != "cpu"):
            logits = head(model(ids.to(DEVICE)).last_hidden_state.mean(1))
            loss = torch.nn.functional.cross_entropy(logits, labels.to(DEVICE))
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        adam.step()

    return step


def wait_for_device() -> None:
    if DEVICE != "cpu":
        torch.cuda.synchronize()
