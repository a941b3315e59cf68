"""Tests the recipe on a few rows: it runs, a second run resumes it, and the server reads what it wrote.

It needs a server and no data: the written reviews stand in for the public ones, a tiny random
classifier for the teacher, and the English backbone for the multilingual one.
"""

import csv
import gzip
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

FOLDER = Path(tempfile.mkdtemp(prefix="pg_enn_recipe."))
# The recipe's modules read these when they are imported.
os.environ |= {f"ENN_{it.upper()}": str(FOLDER / it) for it in ("data", "work", "teacher")}
os.environ |= {"ENN_ROWS": "12", "ENN_MULTILINGUAL": os.environ["ENN_BACKBONE"]}

import build
import numpy as np
import public
import steps
import written
from regression import log_softmax
from transformers import BertConfig, BertForSequenceClassification, PreTrainedTokenizerFast

import themes

TEXTS = [
    "Lovely room, and the staff couldn’t have been kinder!!!",
    "It broke after 2 days... never again 👎",
    "Très déçu, 质量很差",
    "No comment",
    "We came on a Tuesday and were given a table by the door. " * 15 + "The soup was cold.",
]


def write_data() -> None:
    reviews = written.reviews()
    rated = [*public.REVIEWS, *public.UNRATED, "sentiment_sentences/all"]
    rated += ["dev_reviews/some", "dev_reviews/others", "hotels/calibrate"]
    tables = {name: reviews[i :: len(rated)] for i, name in enumerate(rated)}
    others = [(text, 3.0) for text in written.not_reviews()[:40]]
    for name, table in (tables | {"wikitext2/sentences": others}).items():
        lines = [(text, "positive" if stars > 3 else "negative", stars) for text, stars in table]
        write_table(name, [("text", "label", "stars"), *lines])
    for name in ("clinc150/train", "banking77/train"):
        write_table(name, [("text", "label"), *((it, f"kind {len(it) % 3}") for it, _ in others)])
    sets = [f"open_themes/{it}" for it in themes.OPEN]
    for i, name in enumerate(sets + [f"dev_themes/{it}" for it in themes.DEV + themes.DEV_ABROAD]):
        lines = []
        for text, stars in reviews[i::60]:
            label = {"staff" if len(text) % 2 else "price": "positive" if stars > 3 else "negative"}
            lines.append((text, json.dumps(label), stars))
        write_table(name, [("text", "themes", "stars"), *lines])


def write_table(name: str, rows: list[tuple[object, ...]]) -> None:
    path = steps.DATA / f"{name}.csv.gz"
    path.parent.mkdir(parents=True, exist_ok=True)
    with gzip.open(path, "wt", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def write_teacher() -> None:
    tiny = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    config = BertConfig(num_labels=5, num_attention_heads=1, **tiny)
    BertForSequenceClassification(config).save_pretrained(FOLDER / "teacher")
    file = f"{os.environ['ENN_BACKBONE']}/tokenizer.json"
    PreTrainedTokenizerFast(tokenizer_file=file, pad_token="[PAD]").save_pretrained(
        FOLDER / "teacher"
    )


def strengths_by_server(task: str, files: dict[str, bytes], opinions: str) -> np.ndarray:
    """`opinions` is SQL for the opinions `op` of `text` by `model`."""
    export = FOLDER / "exports" / task / "pg_enn"
    export.mkdir(parents=True)
    shutil.copy(FOLDER / "models" / task / "manifest.json", export)
    for name, content in files.items():
        (export / name).write_bytes(content)
    # The server may run as another user.
    subprocess.run(["chmod", "-R", "a+rX", FOLDER], check=True)
    script = f"""CREATE EXTENSION IF NOT EXISTS pg_enn;
        SELECT enn_import('trial_' || :'task', :'folder') \\gset
        SELECT json_agg(enn_alpha(op) ORDER BY n)
        FROM json_array_elements_text(:'texts') WITH ORDINALITY AS t (text, n),
             concat('trial_', :'task') AS model, {opinions}"""
    variables = {
        "ON_ERROR_STOP": 1,
        "task": task,
        "folder": export.parent,
        "texts": json.dumps(TEXTS),
    }
    command = ["psql", "-XqAt", *(f"--set={name}={it}" for name, it in variables.items())]
    return np.array(json.loads(subprocess.check_output(command, input=script, text=True)))


def check_reader(reader: build.Reader) -> None:
    logits = reader.logits(TEXTS)
    stars = np.exp(log_softmax(logits))
    vacuity = 1 / (1 + np.exp(-reader.scale.log_odds(logits)))
    # The recipe's encoder computes in bfloat16, and the server's in int8.
    tolerance = 0.002 if reader.fields.get("architecture") == "ngrams" else 0.08
    sides = np.stack([stars[:, :3].sum(1), stars[:, 3:].sum(1)], axis=1)
    for task, shares in [(reader.stars, stars), (reader.sentiment, sides)]:
        strengths = strengths_by_server(
            task, reader.own_files | reader.other_files, "enn_opinion(text, model) AS op"
        )
        evidence = strengths - 1
        found = evidence / evidence.sum(1, keepdims=True)
        np.testing.assert_allclose(found, shares, atol=tolerance, err_msg=task)
        found = shares.shape[1] / strengths.sum(1)
        np.testing.assert_allclose(found, vacuity, atol=tolerance, err_msg=task)


def check_themes(name: str, model: themes.Model, fast: build.Reader) -> None:
    texts, theme = model.reader.read(TEXTS), "staff and rooms"
    matches = model.reader.matches(texts, [model.reader.probe(theme)])
    opinions = f"enn_themes(text, '{{{theme}}}', model)"
    evidence = strengths_by_server(name, build.files_of_themes(model, fast), opinions) - 1
    expected = themes.probabilities(texts, matches, model.head)[:, 0]
    np.testing.assert_allclose(
        evidence / evidence.sum(1, keepdims=True), expected, atol=0.08, err_msg=name
    )


def contents(folder: Path) -> dict[Path, tuple[bytes, int]]:
    files = (it for it in folder.rglob("*") if it.is_file())
    return {it.relative_to(folder): (it.read_bytes(), it.stat().st_mtime_ns) for it in files}


def main() -> None:
    write_data()
    write_teacher()
    readers, of_themes = build.build(FOLDER / "models")
    for reader in readers:
        check_reader(reader)
    for name, model in of_themes.items():
        check_themes(name, model, readers[0])

    work = contents(steps.WORK)
    build.build(FOLDER / "again")
    assert contents(steps.WORK) == work, "a finished step was done again"
    first, second = (
        {k: v[0] for k, v in contents(FOLDER / it).items()} for it in ("models", "again")
    )
    assert len(first) == 20 and first == second, "a resumed run wrote other files"
    print("The recipe's models are the server's.")


if __name__ == "__main__":
    try:
        main()
    finally:
        shutil.rmtree(FOLDER)
