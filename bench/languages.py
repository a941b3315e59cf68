"""sentiment_multilingual on languages that it was not trained on.

Argument: how many rows of each to read. The backbone is downloaded, unless ENN_MULTILINGUAL names a folder.
"""

import sys

from common import install_multilingual, load, show, some_rows
from reviews import figures, flagged

MODEL = "sentiment_multilingual"


def main(rows: str = "2000") -> None:
    tables = {it: some_rows(load(f"languages/{it}"), int(rows)) for it in ("de", "es", "ja")}
    install_multilingual()
    show(
        ["Language", "Balanced accuracy", "AUC", "Flagged", "Flagged by sentiment_fast"],
        (
            [name, *(f"{it:.1f}" for it in figures(MODEL, table)), flagged("sentiment_fast", table)]
            for name, table in tables.items()
        ),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
