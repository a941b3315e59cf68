"""The two encoders, and their tuning."""

import os
from dataclasses import dataclass
from pathlib import Path

import lessons
import numpy as np
import steps
from encoder import Encoder, Tensors, tune
from huggingface_hub import hf_hub_download
from rows import Rows
from safetensors.torch import load_file

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
BACKBONE_FILES = ["config.json", "tokenizer.json", "model.safetensors"]
MAX_TOKENS = 96
# The lower layers are what makes all languages look alike, and English rows would only disturb them.
FROZEN_LAYERS = 4


@dataclass(frozen=True)
class Tuned:
    folder: Path
    encoder: Encoder
    trained: Tensors

    def adapters(self) -> Tensors:
        """Those of every layer, as they are stored."""
        every = self.encoder.new_adapters()
        return {name: self.trained.get(name, 0 * unused).half() for name, unused in every.items()}

    def features(self, texts: list[str]) -> np.ndarray:
        """What the head reads of each text. Each is kept, since fitting a head asks for it again."""
        inputs = (texts, self.encoder.max_tokens, self.trained["head"].tolist())
        return steps.kept("features", inputs, lambda: self.encoder.read(texts, self.trained))


def english(reviews: dict[str, Rows], outliers: dict[str, list[str]]) -> Tuned:
    """It goes on from the adapters of version 2, which are a released file."""
    folder = steps.BACKBONE
    encoder = Encoder(folder, MAX_TOKENS)
    released = load_file(steps.MODELS / "sentiment_2/trained.safetensors")
    adapters = {name: it for name, it in released.items() if name.startswith("adapter.")}
    return Tuned(
        folder, encoder, tune(encoder, adapters, lessons.of(reviews, outliers, True), 8e-4)
    )


def multilingual_folder() -> Path:
    if "ENN_MULTILINGUAL" in os.environ:
        return Path(os.environ["ENN_MULTILINGUAL"])
    [folder] = {Path(hf_hub_download(MULTILINGUAL, it)).parent for it in BACKBONE_FILES}
    return folder


def multilingual(reviews: dict[str, Rows], outliers: dict[str, list[str]]) -> Tuned:
    folder = multilingual_folder()
    encoder = Encoder(folder, MAX_TOKENS)
    new = encoder.new_adapters()
    upper = {name: it for name, it in new.items() if int(name.split(".")[1]) >= FROZEN_LAYERS}
    return Tuned(folder, encoder, tune(encoder, upper, lessons.of(reviews, outliers, False), 8e-4))
