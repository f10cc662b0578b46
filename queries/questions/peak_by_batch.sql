-- The longest input of each step, and that step's peak, longest first. An input is the ids that the first embedding
-- of the forward pass looks up.
--
-- step                  the step
-- input_shape           such as [8, 1214]; NULL if it was not seen
-- tokens                how many ids that is
-- peak_allocated_bytes  the most that was allocated in the step
WITH embeddings AS (
    SELECT process_id, arg_min(module, site_id) AS module FROM _sites WHERE op = 'aten::embedding' AND phase = 'forward' GROUP BY ALL
),
lookups AS (
    SELECT DISTINCT process_id, device, step, requested_bytes, dtype, shape
    FROM allocations
    SEMI JOIN embeddings USING (process_id, module)
    WHERE op = 'aten::embedding' AND phase = 'forward' AND category NOT IN ('workspace', 'parameter') AND _in_scope()
),
widths AS (
    SELECT process_id, dtype, regexp_extract(shape, ', (\d+)\]$', 1) AS width, len(string_split(shape, ',')) AS dimensions
    FROM lookups
    WHERE shape LIKE '%,%' AND dtype LIKE '%float%'
    QUALIFY row_number() OVER (PARTITION BY process_id ORDER BY requested_bytes DESC) = 1
),
-- Not every block's shape is recorded, but the layers that follow make others like it.
shapes AS (
    SELECT process_id, requested_bytes, _if_same(shape) AS usual_shape
    FROM _raw_forms
    JOIN widths USING (process_id, dtype)
    WHERE _has_last_dimension(shape, width) AND len(string_split(shape, ',')) = dimensions
    GROUP BY ALL
),
inputs AS (
    SELECT
        process_id, device, step, regexp_replace(coalesce(shape, usual_shape), ', \d+\]$', ']') AS input_shape,
        requested_bytes // (width::BIGINT * _item_bytes(w.dtype)) AS tokens,
        try_cast(regexp_extract(input_shape, '(\d+)\]$', 1) AS BIGINT) AS length
    FROM lookups l
    JOIN widths w USING (process_id)
    LEFT JOIN shapes USING (process_id, requested_bytes)
    WHERE coalesce(l.dtype, w.dtype) = w.dtype
    QUALIFY row_number() OVER (PARTITION BY process_id, device, step ORDER BY tokens DESC, length DESC) = 1
)
SELECT host, rank, process_id, device, step, input_shape, tokens, peak_allocated_bytes
FROM inputs
JOIN steps USING (process_id, device, step)
WHERE _in_window()
    AND _within(peak_allocated_bytes, $min_bytes, $max_bytes)
ORDER BY if(count(length) OVER () = count(*) OVER (), length, tokens) DESC, peak_allocated_bytes DESC, rank, step
LIMIT $limit
