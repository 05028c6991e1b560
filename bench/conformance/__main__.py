"""Holds each op to results that were written elsewhere, and says which of some models' ATen ops have no op.

It needs the package, PyTorch, expecttest, transformers, onnx and gguf, and downloads four models by name.
Run it in `bench`, with any of the sources: `python -m conformance op_db op_db_16 onnx libraries models`.
"""

from __future__ import annotations

import sys
from collections import Counter

from . import libraries, onnx_nodes, op_db, traced_models
from .judging import outcome

SOURCES = {
    "op_db": op_db.cases,
    "op_db_16": op_db.narrow_cases,
    "onnx": onnx_nodes.cases,
    "libraries": libraries.cases,
    "models": traced_models.cases,
}


def main() -> None:
    held: set[str] = set()
    for source in sys.argv[1:] or SOURCES:
        counts: Counter[str] = Counter()
        remarks: Counter[tuple[str, str]] = Counter()
        examples: dict[tuple[str, str], str] = {}
        for case in SOURCES[source]():
            word, why = outcome(case)
            counts[word] += 1
            if word == "agree" and case.form:
                held.add(case.form.op)
            elif word != "not expressed" or source == "models":
                remarks[word, case.name] += 1
                examples.setdefault((word, case.name), why)
        print(f"{source}: {counts.total()} cases, {dict(counts)}")
        for (word, name), count in sorted(remarks.items()):
            print(f"  {word} {count} of {name}: {examples[word, name]}", flush=True)
    print(f"{len(held)} ops agree with at least one case: {' '.join(sorted(held))}")


main()
