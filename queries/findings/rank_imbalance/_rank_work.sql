-- Ranks with the same `work` are meant to do the same thing. Pipeline stages and RPC workers differ by design, so
-- they are alike only within a group that reduces gradients together. `work` is NULL where nothing can be said.
CREATE TABLE _rank_work AS
WITH calls AS (
    SELECT process_id, group_name, op, site_id, sum(bytes) AS bytes FROM _raw_collectives GROUP BY ALL
),
communication AS (
    SELECT
        process_id,
        bool_or(c.op IN ('send', 'recv')) AS passes_messages,
        bool_or(c.op IN ('all_reduce', 'reduce_scatter', 'all_gather')) AS reduces,
        arg_max(group_name, if(c.op IN ('all_reduce', 'reduce_scatter') AND phase = 'backward', bytes, NULL))
            AS group_name
    FROM calls c
    LEFT JOIN _sites USING (process_id, site_id)
    GROUP BY ALL
),
-- The largest model only: a rank that also runs a small one, to evaluate say, still does the others' work.
largest AS (
    SELECT process_id, arg_max([class, parameter_bytes::VARCHAR], (wrapper IS NOT NULL, parameter_bytes)) AS model
    FROM models
    GROUP BY ALL
)
SELECT
    process_id,
    coalesce(passes_messages, false) OR rpc_name IS NOT NULL AS is_stage,
    coalesce(reduces, false) AS reduces,
    CASE
        WHEN NOT is_stage THEN if(model IS NOT NULL OR communication.process_id IS NOT NULL, hash(model), NULL)
        WHEN members IS NOT NULL THEN hash(model, members)
    END AS work
FROM _processes
LEFT JOIN communication USING (process_id)
LEFT JOIN largest USING (process_id)
LEFT JOIN (SELECT process_id, group_name, max(hash(ranks)) AS members FROM _raw_groups GROUP BY ALL)
    USING (process_id, group_name)
WHERE rank IS NOT NULL
