-- Ledger format 2. A released migration never changes: its checksum is in every ledger.
--
-- No table changes. Cells may now hold dtypes and flags that a reader of format 1 would refuse.

PRAGMA user_version = 2;

-- The first dictionary, after the words that diagnoses and tightest tolerances repeat.
INSERT INTO dictionaries SELECT 2, CAST(
'"profile":"check","device":"unknown (saved tensors)","kernel":"candidate.npy","oracle":"reference.npy","proven_fault","oracle_outside_bound"
{"cause":"unexplained","reduced_precision","wrong_variant","fma_contraction","evidence":"The candidate fuses each multiply with its add; the reference rounds each product. Replaying both gives the bits of all  elements of each."
{"cause":"reduction_order","confidence":"likely","evidence":"The sides differ by at most , as two orders of one sum would. None of the orders that were tried gives both.","remedy":"Neither order is a bug. For the same bits, sum in the same order on both sides; otherwise hold both to the bound."}
{"cause":"approximate_function","confidence":"likely","evidence":"The candidate leaves the bound, and is up to  from the reference. That is a few times what a precise library is allowed.","remedy":"Use the precise function in place of the fast one (no --use_fast_math, __expf or low-order polynomial), or state the tolerance that its maker promises."}
, as two math libraries would. None of those that were tried gives both.","remedy":"Math libraries differ in their last bits. For the same bits, use one implementation on both sides."}]
"first":{"index":[],"tightest":["ulp:","abs:e-7","rel:e-7","abs:e-8,rel:1.3e-6","bound"],"notes":[]}
"first":null,"tightest":[],"notes":[]}{"format":2,"entry":"cell","run":"'
|| CAST(bytes AS TEXT) AS BLOB) FROM dictionaries WHERE id = 1;
