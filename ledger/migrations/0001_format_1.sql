-- Ledger format 1. A released migration never changes: its checksum is in every ledger.

PRAGMA application_id = 0x434e4752; -- "CNGR"
PRAGMA user_version = 1;

-- The record. `body` is the entry's bytes as a zlib stream over a preset dictionary, and
-- `leaf_hash` is SHA-256(0x00 || those bytes). An entry's id is the first half of its leaf hash.
CREATE TABLE entries (
    seq        INTEGER PRIMARY KEY, -- from 0, with no gaps
    leaf_hash  BLOB NOT NULL CHECK (length(leaf_hash) = 32),
    dictionary INTEGER NOT NULL REFERENCES dictionaries,
    body       BLOB NOT NULL
) STRICT;
CREATE UNIQUE INDEX entries_by_id ON entries (substr(leaf_hash, 1, 16));

CREATE TABLE dictionaries (
    id    INTEGER PRIMARY KEY,
    bytes BLOB NOT NULL
) STRICT;

-- INSERT OR REPLACE deletes without firing a delete trigger, so inserts are guarded too.
CREATE TRIGGER entries_append_only BEFORE INSERT ON entries
WHEN new.seq IS NOT (SELECT coalesce(max(seq) + 1, 0) FROM entries)
    OR EXISTS (SELECT 1 FROM entries WHERE substr(leaf_hash, 1, 16) = substr(new.leaf_hash, 1, 16))
BEGIN SELECT raise(ABORT, 'the ledger is append-only'); END;
CREATE TRIGGER entries_never_change BEFORE UPDATE ON entries
BEGIN SELECT raise(ABORT, 'the ledger is append-only'); END;
CREATE TRIGGER entries_never_go BEFORE DELETE ON entries
BEGIN SELECT raise(ABORT, 'the ledger is append-only'); END;
CREATE TRIGGER dictionaries_never_change BEFORE UPDATE ON dictionaries
BEGIN SELECT raise(ABORT, 'the ledger is append-only'); END;

-- The remaining tables only serve queries, and can be rebuilt from `entries`. Times are
-- microseconds since 1970.

CREATE TABLE runs (
    seq         INTEGER PRIMARY KEY REFERENCES entries,
    collector   TEXT NOT NULL,
    started_at  INTEGER NOT NULL,
    active_at   INTEGER NOT NULL,
    finished_at INTEGER,
    cells       INTEGER NOT NULL
) STRICT;
CREATE INDEX runs_by_collector ON runs (collector, started_at);

CREATE TABLE history (
    key         BLOB NOT NULL,
    measured_at INTEGER NOT NULL,
    seq         INTEGER NOT NULL REFERENCES entries,
    PRIMARY KEY (key, measured_at, seq)
) STRICT, WITHOUT ROWID;

CREATE TABLE current (
    key         BLOB PRIMARY KEY,
    -- 0 for a skip, and for a cell that reached no device. Such a cell never replaces a 1.
    attempted   INTEGER NOT NULL,
    measured_at INTEGER NOT NULL,
    seq         INTEGER NOT NULL REFERENCES entries
) STRICT, WITHOUT ROWID;

-- Field names are half of an entry. With them in the dictionary a cell fits in under 1 KB.
INSERT INTO dictionaries VALUES (1, CAST(
'{"format":1,"entry":"run_opened","collector":"","started_at":"","seed":0,"profile":"quick","planned_cells":,"host":{"name":"","os":"Linux","kernel":"","arch":"x86_64"},"build":{"version":"0.","commit":"","rustc":"rustc 1.","executable_sha256":""},"backends":[{"available":true,
"axis":"migration","generator":"wgsl","generator":"msl","before_label":"pinned, naga ","after_label":"built, naga ","before_sha256":"","after_sha256":"","status":"BYTE_IDENTICAL","reason":null}
"status":"FAIL""ERROR""SKIPPED""PASS_ULP_TOLERANCE""PASS_ABS_TOLERANCE""IMPROVED""COMPARABLE""UNMEASURED"["under_exercised"]["outside_bound"]{"cause":"","confidence":"proven""likely","evidence":"","remedy":""}
"backend":"cuda""metal""dtype":"bfloat16""float16""suite":"sparse""special""cancelling""attributes":{"eps":,"factor":,"padding":,"stride":,"transpose_b":false}"inputs":{"a":[],"b":[],"bias":[],"weight":[],
"kernel":"k_","variant":"native","backend":"webgpu","device":"llvmpipe (Vulkan)","driver":"llvmpipe Mesa  (LLVM , 256 bits)","software_device":true,"suite":"ragged","status":"PASS_ERROR_BOUND","tolerance":"bound:wgsl","tolerance_source":"WGSL specification, Floating Point Accuracy","accuracy_class":"INACCURATE",
{"format":1,"entry":"cell","run":"","collector":"","measured_at":"20Z","axis":"runtime","op":"","kernel":"_cpu","variant":"strict","backend":"cpu","device":"","driver":"built-in Rust kernels (lanes: 8, threads: )","software_device":false,"dtype":"float32","shape":"","inputs":{"x":[]},"attributes":{},"suite":"normal","seed":0,"oracle":"reference","oracle_version":"1","status":"BIT_IDENTICAL","tolerance":"exact","tolerance_source":null,"reason":null,"total_floats":,"diverged_count":0,"max_ulp":0,"abs_max":0.0,"ulp_histogram":[],"accuracy_class":"MATCHED","mean_abs_err_ours":0.0,"mean_abs_err_stock":0.0,"correctly_rounded_ours":,"correctly_rounded_stock":,"outside_bound_count":0,"max_bound_ratio":0.0,"input_sha256":"","output_sha256":"","oracle_sha256":"","flags":[],"causes":[],"control":{"flipped":,"detected":true},"worst":[{"index":[],"ours":"0x","stock":"0x","ulp":0,"truth":-0.,"allowance":0.0000},{"index":[]}]}'
AS BLOB));
