"""Prints, as JSON, the logits that transformers gives for texts with an exported model.

Usage: python tests/reference/export_logits.py FOLDER TEXT...
"""

import json
import sys

from transformers import AutoModelForSequenceClassification, AutoTokenizer


def main(folder: str, texts: list[str]) -> None:
    model, report = AutoModelForSequenceClassification.from_pretrained(
        folder, output_loading_info=True
    )
    if any(report.values()):
        sys.exit(f"the weights do not fit the architecture: {report}")
    batch = AutoTokenizer.from_pretrained(folder)(
        texts, padding=True, truncation=True, return_tensors="pt"
    )
    print(json.dumps(dict(zip(texts, model(**batch).logits.tolist(), strict=True))))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
