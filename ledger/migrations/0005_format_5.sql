-- Ledger format 5. A released migration never changes: its checksum is in every ledger.
--
-- The entries become a signed Merkle log. The upgrade fills `tree` and `head` in the same
-- transaction. `history` also lists waivers, tokens, shards and pushes, each under a key of its own.

PRAGMA user_version = 5;

-- Every complete subtree's hash, in the order in which appending makes them: leaf 0, leaf 1, their
-- parent, leaf 2, and so on.
CREATE TABLE tree (
    place INTEGER PRIMARY KEY,
    hash  BLOB NOT NULL CHECK (length(hash) = 32)
) STRICT;

-- The signed checkpoint of all the entries. Each append replaces it.
CREATE TABLE head (
    only       INTEGER PRIMARY KEY CHECK (only = 1),
    size       INTEGER NOT NULL,
    note       TEXT NOT NULL,
    public_key TEXT NOT NULL
) STRICT;

-- An older release may still have the file open, and would append without signing.
CREATE TRIGGER entries_are_signed BEFORE INSERT ON entries
WHEN new.seq >= (SELECT size FROM head)
BEGIN SELECT raise(ABORT, 'the ledger is append-only, and signed: upgrade Congruence'); END;

-- The remaining tables are no evidence. They change, and no export reads them.

-- The SHA-256 of each token, and the id of the entry that made it.
CREATE TABLE tokens (
    hash  BLOB PRIMARY KEY,
    token BLOB NOT NULL
) STRICT, WITHOUT ROWID;

-- The entries that a server has yet to acknowledge, by the place of their run's opening.
CREATE TABLE outbox (
    run INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    PRIMARY KEY (run, seq)
) STRICT, WITHOUT ROWID;

-- What a process must remember across a restart, as JSON: heartbeats, a daemon's last slot, and what
-- a webhook has been told.
CREATE TABLE memos (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;
