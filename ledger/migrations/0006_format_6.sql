-- Ledger format 6. A released migration never changes: its checksum is in every ledger.
--
-- No table changes. Cells may now hold flags and figures that a reader of format 5 would refuse.

PRAGMA user_version = 6;
