"""Writes tiny random encoders outside BERT's family, and what their own libraries compute.

It also records that for a published checkpoint of each family. All goes in tests/model/fixtures.
It needs torch, transformers and model2vec.
"""

import json
import random
from pathlib import Path

import model2vec
import numpy as np
import torch
import transformers
from encoders import FIXTURES, TINY_TEXTS, WORDS
from encoders import TEXTS as REAL_TEXTS
from tokenizers import Tokenizer, models, pre_tokenizers, processors

VOCABULARY = {word: i for i, word in enumerate(WORDS.split())}
# The last text is longer than ModernBERT's window, and than the exact distances of the others.
TEXTS = [*TINY_TEXTS, " ".join(random.Random(0).choices(WORDS.split()[4:], k=140))]
HYPOTHESIS, LABELS = "the room was {}", ["good", "very bad", "tax"]
CLASSES = ["contradiction", "entailment", "neutral"]
SHAPE = {
    "vocab_size": len(VOCABULARY),
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 12,
    "max_position_embeddings": 150,
    "pad_token_id": 1,
    "id2label": dict(enumerate(CLASSES)),
    "label2id": {label: i for i, label in enumerate(CLASSES)},
}
SPECIAL = {"cls_token_id": 2, "sep_token_id": 3, "bos_token_id": 2, "eos_token_id": 3}
FAMILIES: dict[str, tuple[str, dict[str, object]]] = {
    "modernbert": ("modernbert", {"local_attention": 6, "classifier_pooling": "mean", **SPECIAL}),
    "deberta": (
        "deberta-v2",
        {
            "relative_attention": True,
            "share_att_key": True,
            "position_biased_input": False,
            "pos_att_type": ["p2c", "c2p"],
            "norm_rel_ebd": "layer_norm",
            "position_buckets": 16,
        },
    ),
    "mpnet": ("mpnet", {}),
    # It is here for its segment embeddings, which only a pair of texts needs.
    "bert_pairs": ("bert", {}),
}
ENTAILMENT = "MoritzLaurer/deberta-v3-xsmall-zeroshot-v1.1-all-33"
PUBLISHED = [ENTAILMENT, "answerdotai/ModernBERT-base", "sentence-transformers/all-mpnet-base-v2"]


def tokenizer() -> Tokenizer:
    made = Tokenizer(models.WordLevel(VOCABULARY, "[UNK]"))
    made.pre_tokenizer = pre_tokenizers.Whitespace()
    made.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return made


def rounded(values: torch.Tensor) -> object:
    return values.double().round(decimals=6).tolist()


def zero_shot(pipeline: transformers.Pipeline, text: str) -> list[float]:
    answer = pipeline(text, LABELS, hypothesis_template=HYPOTHESIS)
    shares = dict(zip(answer["labels"], answer["scores"], strict=True))
    return [round(shares[label], 6) for label in LABELS]


def published(name: str) -> object:
    """The start of each text's mean token. The long text is past every exact distance."""
    texts = [*REAL_TEXTS, " ".join(REAL_TEXTS * 4)]
    encode = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)
    with torch.no_grad():
        states = [model(**encode(text, return_tensors="pt")).last_hidden_state for text in texts]
    rows = [
        {"text": text, "mean": rounded(state[0].mean(0)[:48])}
        for text, state in zip(texts, states, strict=True)
    ]
    if name != ENTAILMENT:
        return rows
    pipeline = transformers.pipeline("zero-shot-classification", name, dtype=torch.float32)
    return [
        row | {"zero_shot": zero_shot(pipeline, text)}
        for row, text in zip(rows, texts, strict=True)
    ]


def classifier(folder: Path, model_type: str, fields: dict[str, object]) -> object:
    config = transformers.AutoConfig.for_model(model_type, **SHAPE, **fields)
    model = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    torch.manual_seed(0)
    for name, parameter in model.named_parameters():
        torch.nn.init.normal_(parameter, float(name.lower().endswith("norm.weight")), 0.3)
    model.save_pretrained(folder)
    tokenizer().save(str(folder / "tokenizer.json"), pretty=False)

    inputs = ["input_ids", "attention_mask"] + ["token_type_ids"] * (model_type == "bert")
    wrapped = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer(), pad_token="[PAD]", sep_token="[SEP]", model_input_names=inputs
    )
    pipeline = transformers.pipeline("zero-shot-classification", model=model, tokenizer=wrapped)
    rows = []
    for text in TEXTS:
        with torch.no_grad():
            output = model(**wrapped(text, return_tensors="pt"), output_hidden_states=True)
        rows.append(
            {
                "text": text,
                "mean": rounded(output.hidden_states[-1][0].mean(0)),
                "logits": rounded(output.logits[0]),
                "zero_shot": zero_shot(pipeline, text),
            }
        )
    return rows


def static(folder: Path) -> object:
    """With a quantised vocabulary, in which the last three tokens share the vectors of others."""
    generator, size = np.random.default_rng(0), len(VOCABULARY)
    model = model2vec.StaticModel(
        generator.normal(size=(size - 3, 16)).astype(np.float16),
        tokenizer(),
        config={"model_type": "model2vec", "hidden_dim": 16},
        normalize=False,
        weights=generator.uniform(0.5, 1.5, size).astype(np.float32),
        token_mapping=np.arange(size) % (size - 3),
    )
    model.save_pretrained(folder)
    for extra in ["README.md", "modules.json"]:
        (folder / extra).unlink(missing_ok=True)
    texts = [*TEXTS, "zebra good zebra room"]
    means = map(torch.tensor, model.encode(texts))
    return [{"text": text, "mean": rounded(mean)} for text, mean in zip(texts, means, strict=True)]


if __name__ == "__main__":
    expected = {name: classifier(FIXTURES / name, *family) for name, family in FAMILIES.items()}
    expected["model2vec"] = static(FIXTURES / "model2vec")
    expected |= {name: published(name) for name in PUBLISHED}
    (FIXTURES / "backbones.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")
