-- Each GPU's memory, divided among every process on it. With NVML the rows add up to what nvidia-smi showed.
--
-- pid        the process id that NVML gave
-- part       tensors, cache, context, libraries, unmapped, foreign or unattributed
-- bytes      the part's size; `unmapped` is negative, and `unattributed` can be
-- estimated  whether it is an estimate
-- ts_ns      the time of the sample
WITH ledger AS (
    FROM gpu_breakdown WHERE NOT $at_moment
    UNION ALL BY NAME
    -- Each GPU's sample nearest to the selected moments.
    FROM gpu_ledger
    SEMI JOIN (
        SELECT gpu_id, _nearest_sample(wanted.gpu_id, wanted.at_ns) AS ts_ns
        FROM (
            SELECT gpu_id, max(ts_ns) AS at_ns
            FROM moments
            WHERE $at_moment AND gpu_id IS NOT NULL
                AND _at_moment()
            GROUP BY ALL
        ) AS wanted
    ) USING (gpu_id, ts_ns)
)
SELECT host, gpu_uuid, gpu_id, device, rank, process_id, pid, part, bytes, estimated, ts_ns
FROM ledger
WHERE _among(_device_key(gpu_id, NULL), $device_keys)
ORDER BY gpu_id, rank, process_id, pid,
    list_position(['tensors', 'cache', 'context', 'libraries', 'unmapped', 'foreign', 'unattributed'], part)
