-- What keeps each process's memory alive on each device, in the heap scan that suits the question, largest first.
--
-- path         from a name in the code to the tensors; NULL if no Python object leads to them, and in the last row
-- via          tensor, view, grad, graph, traceback, cycle or native
-- bytes        in the blocks that are kept
-- blocks       how many they are
-- shown_bytes  how much of those bytes a tensor or view covers
-- category     what most of those bytes are for
-- file         the source file of the line that allocated the most of them
-- lines        how many lines allocated them
-- is_rest      true in one last row, which adds up what the limit and the size filters left out
-- census_id    the heap scan, as in the view `keepers`
-- reason       why it was taken: oom, growth, peak, exit or asked
-- step         optimizer steps finished before it
-- ts_ns        when it was taken
-- complete     false if it stopped early
WITH chosen AS (FROM _asked_heap_scans()),
selected AS (
    SELECT
        process_id, device, path, via, bytes, blocks, shown_bytes, category, file, line,
        CASE WHEN $by_block THEN bytes // blocks END AS block_bytes,
        sum(bytes) OVER (PARTITION BY process_id, device, path, via, block_bytes, file, line) AS line_bytes,
        sum(bytes) OVER (PARTITION BY process_id, device, path, via, block_bytes, category) AS category_bytes
    FROM keepers
    SEMI JOIN chosen USING (process_id, device, census_id)
    WHERE _selected_site()
        AND _has_name(path, $variable)
),
folded AS (
    SELECT
        process_id, device, path, via, block_bytes, sum(bytes)::BIGINT AS bytes, sum(blocks)::BIGINT AS blocks,
        sum(shown_bytes)::BIGINT AS shown_bytes, first(category ORDER BY category_bytes DESC, category) AS category,
        first(file ORDER BY line_bytes DESC, file, line) AS file, first(line ORDER BY line_bytes DESC, file, line) AS line,
        count(DISTINCT (file, line)) AS lines
    FROM selected
    GROUP BY process_id, device, path, via, block_bytes
),
ranked AS (
    SELECT
        *,
        _within(coalesce(block_bytes, bytes), $min_bytes, $max_bytes) AS fits,
        row_number() OVER (PARTITION BY process_id, device ORDER BY fits DESC, block_bytes DESC, bytes DESC, path, via) AS position,
        NOT fits OR position > $most AS is_rest
    FROM folded
),
rest AS (
    SELECT
        process_id, device, true AS is_rest, sum(bytes) FILTER (is_rest)::BIGINT AS bytes,
        sum(blocks) FILTER (is_rest)::BIGINT AS blocks, sum(shown_bytes) FILTER (is_rest)::BIGINT AS shown_bytes
    FROM ranked
    GROUP BY process_id, device
    HAVING bool_or(is_rest) AND bool_or(fits)
)
SELECT
    host, device, rank, process_id, path, via, bytes, blocks, shown_bytes, category, file, line, lines, is_rest,
    census_id, reason, step, ts_ns, complete
FROM (FROM ranked WHERE NOT is_rest UNION ALL BY NAME FROM rest)
JOIN chosen USING (process_id, device)
ORDER BY census_bytes DESC, process_id, device, position NULLS LAST
