-- Each GPU's sample nearest to the selected moments.
SELECT gpu_ledger.*
FROM gpu_ledger
SEMI JOIN (
    SELECT gpu_id, _sample_near(wanted.gpu_id, wanted.at_ns) AS ts_ns
    FROM (
        SELECT gpu_id, max(ts_ns) AS at_ns
        FROM moments
        WHERE gpu_id IS NOT NULL
            {parts/moment}
        GROUP BY ALL
    ) AS wanted
) USING (gpu_id, ts_ns)
