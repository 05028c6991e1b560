-- Ledger format 7. A released migration never changes: its checksum is in every ledger.
--
-- Entries are as in format 6. The query tables gain the roll-ups, which the first writer fills.

PRAGMA user_version = 7;

-- A key is a hash, so in a table that it orders each cell of a run changes a page of its own. Keys
-- are numbered as they first come, and a later run then changes neighbouring rows.
CREATE TABLE keys (
    number      INTEGER PRIMARY KEY,
    key         BLOB NOT NULL UNIQUE,
    -- Its current entry. A topic, such as the waivers, has none.
    attempted   INTEGER,
    measured_at INTEGER,
    seq         INTEGER
) STRICT;

CREATE TABLE key_history (
    number      INTEGER NOT NULL,
    measured_at INTEGER NOT NULL,
    seq         INTEGER NOT NULL,
    PRIMARY KEY (number, measured_at, seq)
) STRICT, WITHOUT ROWID;

INSERT INTO keys SELECT NULL, key, attempted, measured_at, seq FROM current ORDER BY seq;
INSERT OR IGNORE INTO keys (key) SELECT DISTINCT key FROM history;
INSERT INTO key_history SELECT number, history.measured_at, history.seq FROM keys JOIN history USING (key);
DROP TABLE current;
DROP TABLE history;

-- One query reads a ledger of any format.
CREATE VIEW current AS SELECT key, attempted, measured_at, seq FROM keys WHERE seq IS NOT NULL;
CREATE VIEW history AS
SELECT key, key_history.measured_at, key_history.seq FROM keys JOIN key_history USING (number);

-- The blobs below are MessagePack. `changed` is the place of the last entry that touched a row.

-- One collector's keys of one op, or all its claims.
CREATE TABLE sections (
    id        BLOB NOT NULL UNIQUE,
    collector TEXT NOT NULL,
    name      TEXT NOT NULL,
    changed   INTEGER NOT NULL,
    cells     INTEGER NOT NULL, -- on the matrix
    groups    BLOB NOT NULL,    -- those cells, rolled up
    members   BLOB NOT NULL,    -- a few facts of each key's latest cell
    baselines BLOB NOT NULL
) STRICT;
CREATE INDEX sections_by_change ON sections (changed);
CREATE INDEX sections_by_collector ON sections (collector, cells);

-- How many of a run's cells have each outcome.
CREATE TABLE run_counts (
    seq     INTEGER PRIMARY KEY,
    changed INTEGER NOT NULL,
    counts  BLOB NOT NULL
) STRICT;
CREATE INDEX run_counts_by_change ON run_counts (changed);

-- Each cell that broke its key, came in red or mended it.
CREATE TABLE alerts (
    seq  INTEGER PRIMARY KEY,
    turn BLOB NOT NULL
) STRICT;

-- What the rule for breaks knows of runs. Its row is there once the roll-ups are filled.
CREATE TABLE breaks (
    only  INTEGER PRIMARY KEY CHECK (only = 1),
    state BLOB NOT NULL
) STRICT;

DELETE FROM memos WHERE name LIKE 'breaks/%';
