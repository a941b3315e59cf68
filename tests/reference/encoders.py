"""Writes tests/model/fixtures: what transformers computes, for the encoder tests to match."""

import json
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

FIXTURES = Path(__file__).parent.parent / "model" / "fixtures"
PRETRAINED = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "google-bert/bert-base-uncased",
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
]
TEXTS = [
    "Good.",
    "The soup was cold, and the waiter didn't seem to care.",
    "Das Zimmer war sehr schön, naïve café 東京 for $120 a night, though parking cost extra!",
]
WORDS = "[UNK] [PAD] [CLS] [SEP] good fine great bad awful poor the room was very moon tax ore"
TINY_TEXTS = ["good", "the room was very bad", "the tax was fine very very great the moon was poor"]


def states(model: transformers.PreTrainedModel, texts: list[list[int]], kept: int) -> list[object]:
    """From one padded batch, the start of each vector of the Rust `States`."""
    ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, texts)), True, 1)
    mask = torch.arange(ids.shape[1]) < torch.tensor(list(map(len, texts)))[:, None]
    with torch.no_grad():
        output = model.eval()(ids, attention_mask=mask.long(), output_hidden_states=True)
    rows: list[object] = []
    for i, text in enumerate(texts):
        layers = torch.stack(output.hidden_states)[:, i, : len(text), :kept].double()
        parts = {"first": layers[-1, 0], "mean": layers[-1].mean(0), "summary": layers.mean((0, 1))}
        rows.append({"ids": text} | {k: v.round(decimals=6).tolist() for k, v in parts.items()})
    return rows


def pretrained(name: str) -> object:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)
    kept = 384 if name == PRETRAINED[0] else 24
    return {"texts": TEXTS, "states": states(model, tokenizer(TEXTS)["input_ids"], kept)}


def tiny(family: str, **shape: int) -> object:
    """A random sequence classifier, whose weights are large enough that every part matters."""
    vocabulary = {word: i for i, word in enumerate(WORDS.split())}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    config = transformers.AutoConfig.for_model(
        family, vocab_size=len(vocabulary), max_position_embeddings=20, pad_token_id=1, **shape
    )
    model = transformers.AutoModelForSequenceClassification.from_config(config)
    torch.manual_seed(0)
    for name, parameter in model.named_parameters():
        torch.nn.init.normal_(parameter, float(name.lower().endswith("norm.weight")), 0.2)
    model.save_pretrained(FIXTURES / family)
    tokenizer.save(str(FIXTURES / family / "tokenizer.json"), pretty=False)
    ids = [tokenizer.encode(text).ids for text in TINY_TEXTS]
    return {"texts": TINY_TEXTS, "states": states(model.base_model, ids, 20)}


if __name__ == "__main__":
    bert = {
        "hidden_size": 20,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 36,
    }
    expected = {name: pretrained(name) for name in PRETRAINED} | {
        "bert": tiny("bert", **bert),
        "roberta": tiny("roberta", **bert),
        "distilbert": tiny("distilbert", dim=20, n_layers=2, n_heads=2, hidden_dim=36),
    }
    (FIXTURES / "states.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")
