"""Writes tiny random classifiers as transformers and PyTorch save them, with their logits.

Usage: python tests/reference/classifiers.py pg_test/fixtures/classifiers
"""

import json
import sys
from pathlib import Path

import torch
import transformers

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "good", "bad", "food", "room", "the", "was", "##s"]
TEXTS = ["the food was good", "Bad ROOMS", "good good bad quark"]
SHAPE = {
    "vocab_size": len(WORDS),
    "hidden_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "max_position_embeddings": 16,
    "initializer_range": 0.5,
    "pad_token_id": 0,
    "id2label": {0: "low", 1: "middle", 2: "high"},
}


def main(root: Path) -> None:
    torch.manual_seed(0)
    tokenizer = transformers.BertTokenizer(vocab={word: i for i, word in enumerate(WORDS)})
    batch = tokenizer(TEXTS, padding=True, return_token_type_ids=False, return_tensors="pt")
    logits = {}
    for family in ["bert", "distilbert", "roberta"]:
        width = {"hidden_dim" if family == "distilbert" else "intermediate_size": 8}
        config = transformers.AutoConfig.for_model(family, **SHAPE, **width)
        model = transformers.AutoModelForSequenceClassification.from_config(config).eval()
        logits[family] = dict(zip(TEXTS, model(**batch).logits.tolist(), strict=True))
        model.save_pretrained(root / family)
        (root / family / "vocab.txt").write_text("\n".join(WORDS) + "\n")
        if family == "bert":
            save_state_dicts(model, root)
    (root / "logits.json").write_text(json.dumps(logits, indent=2) + "\n")


def save_state_dicts(model: torch.nn.Module, root: Path) -> None:
    """In both formats, with what real files have: a buffer, a transposed tensor, DataParallel."""
    state = model.state_dict()
    state["bert.embeddings.position_ids"] = torch.arange(16).expand(1, -1)
    state["classifier.weight"] = state["classifier.weight"].t().contiguous().t()
    torch.save(state, root / "zip.pt")
    parallel = {f"module.{name}": tensor for name, tensor in state.items()}
    torch.save(parallel, root / "old.pt", _use_new_zipfile_serialization=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
