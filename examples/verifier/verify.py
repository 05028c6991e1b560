"""Checks a Congruence audit export with Python's standard library alone (3.9 or later).

It shares no code with Congruence. From the signed bytes it works out every hash, proof, key,
colour and headline count, and compares them with what the export shows. It holds the whole file
in memory. Exit codes: 0 verified, 1 not what was signed, 2 could not be checked.
"""

from __future__ import annotations

import argparse
import base64
import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import headlines
from headlines import Cell, Json, Real
from signed_log import Untrue, fingerprint, leaf_hash, require, root_by_proof, root_of, signed_lines

FORMATS = (5, 6, 7)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", type=Path)
    parser.add_argument("--key", help="the public key that must have signed, or its fingerprint")
    args = parser.parse_args()
    try:
        export = json.loads(args.export.read_bytes(), object_pairs_hook=without_repeats)
    except (OSError, ValueError, RecursionError) as error:
        parser.error(f"{args.export} cannot be read as JSON: {error}")
    if not isinstance(export, dict) or export.get("format") != "congruence-audit":
        parser.error(f"{args.export} is not an audit export")
    if export.get("format_version") not in FORMATS or not export.get("checkpoint"):
        parser.error(f"{args.export} is not a signed export of one of the formats {FORMATS}")
    try:
        print(json.dumps(verify(export, args.key and args.key.strip()), indent=2))
    except Untrue as why:
        print(json.dumps({"verified": False, "error": str(why)}))
        return 1
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        print(json.dumps({"verified": False, "error": f"it is not laid out as it was: {error!r}"}))
        return 1
    return 0


def without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    """Another reader might show the value that this one did not check."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("an object has the same field twice")
    return fields


def verify(export: Json, expected_key: str | None) -> Json:
    key = export["public_key"]
    is_expected = expected_key in (None, key, fingerprint(key))
    require(is_expected, f"it is signed by {fingerprint(key)}, and not by the key that was given")
    _, size, root = signed_lines(export["checkpoint"], key, "the checkpoint")
    require(export["size"] == int(size), "`size` is not the checkpoint's")
    entries = proven_entries(export, int(size), base64.b64decode(root))
    check_pushes(entries, [it["leaf_hash"] for it in export["entries"]])
    check_cells(export["cells"], of_kind(entries, "cell"))
    check_runs(export["runs"], entries)

    waivers: dict[str, Json] = {}
    for entry in of_kind(entries, "waived", "waiver_lifted"):
        waivers.pop(entry["key"], None)
        if entry["entry"] == "waived":
            waivers[entry["key"]] = content(entry)
    require(agrees(export["waivers"], list(waivers.values())), "`waivers` is not what was signed")

    current = headlines.current(of_kind(entries, "cell", "retired"))
    require(export["current"] == [it.id for it in current], "`current` is not what was signed")
    summary = headlines.summary(current)
    for name in {**summary, **export["summary"]}:
        require(agrees(export["summary"][name], summary[name]), f"`summary.{name}` is untrue")
    return {
        "verified": True,
        "entries": len(entries),
        "fingerprint": fingerprint(key),
        "signer_checked": expected_key is not None,
        "signer_changes": [content(it) for it in of_kind(entries, "signer_changed")],
        "filter": export["filter"],
        "left_out": export["left_out"],
        "summary": summary,
    }


def proven_entries(export: Json, size: int, root: bytes) -> list[Cell]:
    entries: list[Cell] = []
    leaves = []
    for evidence in export["entries"]:
        index, leaf = evidence["index"], leaf_hash(evidence["bytes"])
        due = entries[-1].place + 1 if entries else 0
        in_order = index == due or (export["selection"] and index > due)
        require(in_order, f"entry {due} is missing or out of order")
        require(leaf.hex() == evidence["leaf_hash"], f"entry {index} does not match its leaf hash")
        proof = [bytes.fromhex(it) for it in evidence["proof"]]
        require(root_by_proof(leaf, index, size, proof) == root, f"entry {index} is not in the log")
        entries.append(
            Cell(index, leaf.hex()[:32], json.loads(evidence["bytes"], parse_float=Real))
        )
        leaves.append(leaf)

    held = {"size": size, "root": root.hex(), "entries": len(leaves)}
    held |= {"entries_root": root_of(leaves).hex()}
    held |= {name: export[name] for name in ("filter", "left_out")}
    whole = held | {"entries": size, "entries_root": root.hex(), "filter": None, "left_out": None}
    note = export["selection"]
    signed = statement("selection", note, export["public_key"]) if note else whole
    require(held == signed, "it lacks entries, or its filter is not the one that was signed")
    return entries


def statement(kind: str, note: str, key: str) -> Any:
    heading, text = signed_lines(note, key, f"a {kind}")
    require(heading == f"congruence {kind} v1", f"the note of a {kind} is of another kind")
    return json.loads(text)


def check_pushes(entries: list[Cell], leaves: list[str]) -> None:
    """Each entry of a pushed run is one that its collector signed. It gets its push's lag."""
    promised: dict[str, set[str]] = {}
    last_push: dict[str, int] = {}
    for place, entry in enumerate(entries):
        run = entry.id if entry["entry"] == "run_opened" else entry["run"]
        if entry["entry"] == "received":
            signed = statement("push", entry["note"], entry["signer"])
            require(signed["run"] == run, f"entry {entry.place} has the note of another run")
            promised[run] = set(signed["leaves"])
            last_push = dict.fromkeys(signed["leaves"], 1000 * (entry["clock_lag_micros"] or 0))
        elif run in promised:
            require(leaves[place] in promised[run], f"no collector signed entry {entry.place}")
        entry.lag = 0 if entry["claim"] else last_push.get(leaves[place], 0)


def check_cells(shown: list[Json], cells: list[Cell]) -> None:
    require(len(shown) == len(cells), "`cells` shows more or fewer cells than were signed")
    for place, cell in enumerate(cells):
        derived: Json = {"id": cell.id, "key": cell.key, "outcome": cell.outcome}
        derived |= {"measured_at": None} if cell.time is None else {}
        is_true = agrees(shown[place], content(cell) | derived)
        require(is_true, f"entry {cell.place} is not shown in `cells` as it was signed")


def check_runs(shown: list[Json], entries: list[Cell]) -> None:
    cells = of_kind(entries, "cell")
    counts = Counter(it["run"] for it in cells)
    runs = {
        it.id: content(it) | {"id": it.id, "recorded_cells": counts[it.id]}
        for it in of_kind(entries, "run_opened")
    }
    times = {name: [str(run["started_at"])] for name, run in runs.items()}
    for it in reversed(of_kind(entries, "cell", "run_closed", "shard", "received")):
        times[it["run"]] += filter(None, it.values("measured_at", "finished_at"))
        runs[it["run"]] |= {
            "run_closed": {"finished_at": it["finished_at"]},
            "shard": {"shard": content(it)},
            "received": {"token": it["token"], "signer": it["signer"]},
        }.get(it["entry"], {})
    require(len(shown) == len(runs), "`runs` shows more or fewer runs than were signed")
    for place, (name, run) in enumerate(runs.items()):
        run["active_at"] = max(times[name], key=headlines.nanoseconds)
        is_true = agrees(in_microseconds(shown[place]), in_microseconds(run))
        require(is_true, f"run {name} is not shown in `runs` as it was signed")


def in_microseconds(run: Json) -> Json:
    times = (name for name in ("active_at", "finished_at") if run.get(name))
    return run | {name: headlines.nanoseconds(run[name]) // 1000 for name in times}


def of_kind(entries: list[Cell], *kinds: str) -> list[Cell]:
    return [it for it in entries if it["entry"] in kinds]


def content(entry: Cell) -> Json:
    return {name: it for name, it in entry.fields.items() if name not in ("format", "entry")}


def agrees(shown: Any, signed: Any) -> bool:
    """Equality, but that a field may be absent where it is empty, as in an older format."""
    if isinstance(shown, dict) and isinstance(signed, dict):
        lone = [{**shown, **signed}[name] for name in shown.keys() ^ signed.keys()]
        are_empty = all(it is None or it is False or it in ([], {}) for it in lone)
        return are_empty and all(agrees(shown[it], signed[it]) for it in shown.keys() & signed)
    if isinstance(shown, list) and isinstance(signed, list):
        return len(shown) == len(signed) and all(map(agrees, shown, signed))
    return bool(shown == signed) and isinstance(shown, bool) == isinstance(signed, bool)


if __name__ == "__main__":
    sys.exit(main())
