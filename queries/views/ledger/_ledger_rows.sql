-- Turns what each process holds on a GPU at some times into rows of `gpu_ledger`. An unknown part has no row.
CREATE MACRO _ledger_rows(usage) AS TABLE
FROM (
    SELECT
        gpu_id, ts_ns, process_id, rank, device, pid, matched_by,
        unnest(['tensors', 'cache', 'context', 'libraries', 'unmapped', 'unattributed']) AS part,
        unnest([
            tensor_bytes, cache_bytes, context_bytes, library_bytes, -unmapped_bytes,
            used_bytes - list_sum([0, tensor_bytes, cache_bytes, context_bytes, library_bytes, -unmapped_bytes])::BIGINT
        ]) AS bytes,
        unnest([in_gap, in_gap, context_estimated, library_estimated, true, NOT settled]) AS estimated
    FROM query_table(usage)
)
WHERE bytes IS NOT NULL
