"""From signed entries to headline counts: each cell's key and colour, and which are current."""

from __future__ import annotations

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from signed_log import sha256

Json = dict[str, Any]

FAILING = {
    "outside_bound",
    "unwritten_output",
    "proven_fault",
    "excess_error",
    "attribute_in_doubt",
    "out_of_bounds_write",
    "input_modified",
}
BLINDING = {"vacuous", "suspected_fault", "no_content", "coarse_text"}
VARYING = {"nondeterminism", "batch_dependent"}
GUARDED = VARYING | {"out_of_bounds_write", "input_modified"}
CASE = ["dtype", "shape", "inputs", "attributes", "suite"]
EVIDENCE = [f"{a}_{b}" for a in ("mean_abs_err", "correctly_rounded") for b in ("ours", "stock")]


class Real(float):
    """A number that remembers its digits, because keys are hashes of them."""

    def __init__(self, digits: str) -> None:
        self.digits = digits


def compact(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(compact, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{compact(k)}:{compact(v)}" for k, v in sorted(value.items())) + "}"
    return value.digits if isinstance(value, Real) else json.dumps(value, ensure_ascii=False)


def digest(parts: list[Any]) -> str:
    return sha256(compact(parts).encode()).hex()[:32]


def nanoseconds(time: str) -> int:
    whole, _, fraction = time.removesuffix("Z").partition(".")
    seconds = int(datetime.fromisoformat(f"{whole}+00:00").timestamp())
    return seconds * 10**9 + int(fraction.ljust(9, "0"))


@dataclass
class Cell:
    """A cell's entry. A field that an older format lacks reads as None."""

    place: int
    id: str
    fields: Json
    lag: int = 0  # How far the clock of the host that pushed it was behind, in nanoseconds.

    def __getitem__(self, name: str) -> Any:
        return self.fields.get(name)

    def claimed(self, name: str) -> Any:
        return (self["claim"] or {}).get(name)

    def values(self, *names: str) -> list[Any]:
        return [self[name] for name in names]

    @property
    def is_runtime(self) -> bool:
        return bool(self["axis"] == "runtime")

    @property
    def time(self) -> int | None:
        return None if self.claimed("age_unknown") else nanoseconds(self["measured_at"])

    @property
    def date(self) -> int:
        """When it was measured or retired, by the clock of the ledger that holds it."""
        return nanoseconds(self["measured_at"] or self["retired_at"]) + self.lag

    @property
    def order(self) -> int:
        """It replaces an earlier entry that is dated no later than this."""
        return max(self.date, nanoseconds(self["ordered_at"])) if self["ordered_at"] else self.date

    @property
    def slot(self) -> str:
        """The kernel and case that a claim speaks of."""
        where = self.values("variant", "backend", "device", "oracle", *CASE)
        case = [*where, self.claimed("unknown_names")] if self.is_runtime else self["generator"]
        case = [case, "fresh"] if self["fresh_seed"] else case
        slot = digest([self["collector"], self.claimed("measured_by"), self["kernel"], case])
        return digest([slot, self.claimed("track")]) if self.claimed("track") else slot

    @property
    def key(self) -> str:
        if self["claim"]:
            return digest(["claimed", self.slot, *map(self.claimed, ["repeat", "age_unknown"])])
        runtime = ["variant", "backend", "device", "oracle", "op", *CASE]
        names = runtime if self.is_runtime else ["generator", "op"]
        fresh = ["fresh"] if self["fresh_seed"] else []
        return digest(self.values("axis", "collector", "kernel", *names) + fresh)

    @property
    def is_absence(self) -> bool:
        """Whether it says that a backend could not run at all."""
        return self.is_runtime and self["device"] is None and not self["claim"]

    @property
    def contradicts_itself(self) -> bool:
        status, total, differing = self.values("status", "total_floats", "diverged_count")
        if not self.is_runtime:
            before, after = self.values("before_sha256", "after_sha256")
            return status == "BYTE_IDENTICAL" and (before is None or before != after)
        if status in ("ERROR", "SKIPPED"):
            return False
        flags, accuracy = set(self["flags"]), self["accuracy_class"]
        same = status == "BIT_IDENTICAL" or bool(flags & GUARDED and differing == 0)
        differs = differing or self["max_ulp"] or self["output_sha256"] != self["oracle_sha256"]
        due = {
            "population_unknown": total is None,
            "under_exercised": total is not None and total < 1000,
            "outside_bound": same and self["outside_bound_count"],
        }
        return bool(
            total == 0
            or (same and differs)
            or same != (accuracy == "MATCHED")
            or (accuracy not in ("MATCHED", "UNMEASURED") and None in self.values(*EVIDENCE))
            or any(is_due and flag not in flags for flag, is_due in due.items())
            or (self["control"] and not self["control"]["detected"])
            or "broken_measurement" in flags
        )

    @property
    def outcome(self) -> str:
        status, flags = self["status"], set(self["flags"] or [])
        if status in ("ERROR", "SKIPPED"):
            return str(status).lower()
        if status in ("FAIL", "DIVERGED", "ADDED", "REMOVED") or flags & FAILING:
            return "failed"
        if self.contradicts_itself:
            return "error"
        if flags & BLINDING:
            return "inconclusive"
        is_same = status in ("BIT_IDENTICAL", "BYTE_IDENTICAL") and not flags & VARYING
        return "identical" if is_same else "close"


def current(entries: list[Cell]) -> list[Cell]:
    """Takes every cell and retirement in order. A skip never replaces an attempt."""
    latest: dict[str, tuple[tuple[bool, int, int], Cell]] = {}
    for entry in entries:
        if entry["entry"] == "retired":
            key = entry["key"]
            attempted = key not in latest or latest[key][0][0]
        else:
            key = entry.key
            attempted = entry.outcome != "skipped" and not entry.is_absence
        order = (attempted, entry.order // 1000, entry.place)
        if key not in latest or order > latest[key][0]:
            latest[key] = ((attempted, entry.date // 1000, entry.place), entry)
    cells = sorted(
        (it for _, it in latest.values() if it["entry"] == "cell"), key=lambda c: c.place
    )
    return without_replaced_claims(without_answered_absences(cells))


def without_answered_absences(cells: list[Cell]) -> list[Cell]:
    def scope(cell: Cell) -> tuple[Any, ...]:
        family = cell["kernel"].removesuffix(f"_{cell['variant']}" if cell["variant"] else "")
        return (*cell.values("collector", "backend", "op"), family)

    last: dict[tuple[Any, ...], tuple[int, bool]] = {}
    for it in (it for it in cells if it.is_runtime and not it["claim"]):
        if scope(it) not in last or (it.order, not it.is_absence) > last[scope(it)]:
            last[scope(it)] = (it.date, not it.is_absence)
    return [it for it in cells if not it.is_absence or last[scope(it)] == (it.date, False)]


def without_replaced_claims(cells: list[Cell]) -> list[Cell]:
    def is_newer(new: Cell, old: Cell) -> bool:
        if new.time is None or old.time is None or new.time == old.time:
            return new.place > old.place
        return new.time > old.time

    def file(cell: Cell) -> tuple[Any, ...]:
        return cell["collector"], cell.claimed("source")

    def scope(cell: Cell) -> tuple[Any, ...]:
        name = cell["kernel"] if cell["op"] is None else cell["op"]
        return cell["collector"], cell.claimed("measured_by"), cell["backend"], name

    claims = [it for it in cells if it["claim"]]
    leading = (it for it in claims if not it.claimed("repeat") and it.outcome != "skipped")
    firsts = {(it.slot, it.time is None): it for it in leading}
    newest: dict[tuple[Any, ...], Cell] = {}
    for claim in claims:
        for group in (file(claim), scope(claim)):
            if is_newer(claim, newest.setdefault(group, claim)):
                newest[group] = claim

    def is_replaced(old: Cell) -> bool:
        def follows(new: Cell | None) -> bool:
            return new is not None and new["run"] != old["run"] and is_newer(new, old)

        undated = old.time is None
        other = firsts.get((old.slot, not undated))
        arrived = other is not None and other["run"] != old["run"] and other.place > old.place
        unmeasured = old["status"] in ("SKIPPED", "ERROR")
        absent = old.is_runtime and unmeasured and old.values("device", "shape") == [None, None]
        if old.claimed("track") is not None and old.outcome in ("error", "failed"):
            absent = absent and follows(newest[file(old)])
        return bool(
            follows(firsts.get((old.slot, undated)))
            or (other and arrived and (undated or other.claimed("dated_ahead")))
            or (old.outcome == "error" and old.claimed("broken") and follows(newest[file(old)]))
            or (absent and follows(newest[scope(old)]))
        )

    return [it for it in cells if not (it["claim"] and is_replaced(it))]


def summary(cells: list[Cell]) -> Json:
    runtime = [it for it in cells if it.is_runtime]
    outcomes = [it.outcome for it in runtime]
    emitted = [it.outcome for it in cells if not it.is_runtime]
    compared = [it for it in runtime if it.outcome not in ("error", "skipped")]
    dated = sorted((it for it in cells if it.time is not None), key=lambda it: it.time or 0)
    classes = ["matched", "improved", "comparable", "inaccurate", "unmeasured"]
    return {
        "total": len(runtime),
        "bit_identical": outcomes.count("identical"),
        "within_tolerance": outcomes.count("close"),
        "vendor_tolerance": sum(
            it.outcome == "close" and it["tolerance_source"] is not None for it in compared
        ),
        "inconclusive": outcomes.count("inconclusive"),
        "failed": outcomes.count("failed"),
        "errors": outcomes.count("error"),
        "skipped": outcomes.count("skipped"),
        "floats_compared": min(sum(it["total_floats"] or 0 for it in compared), 2**64 - 1),
        "under_exercised": sum("under_exercised" in it["flags"] for it in compared),
        **{name: sum(it["accuracy_class"] == name.upper() for it in compared) for name in classes},
        "outside_bound": sum("outside_bound" in it["flags"] for it in compared),
        "migration_total": len(emitted),
        "migration_identical": emitted.count("identical"),
        "migration_equivalent": emitted.count("close"),
        "migration_changed": emitted.count("failed"),
        "migration_errors": emitted.count("error"),
        "population_unknown": sum(it["total_floats"] is None for it in compared),
        "claimed": sum(bool(it["claim"]) for it in cells),
        "broken": sum(bool(it.claimed("broken") or it.contradicts_itself) for it in cells),
        "age_unknown": len(cells) - len(dated),
        "newest": dated[-1]["measured_at"] if dated else None,
        "oldest": dated[0]["measured_at"] if dated else None,
    }
