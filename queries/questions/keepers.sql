-- What keeps each process's memory alive on each device, in the census that fits, largest first.
--
-- host         the machine
-- device       the process's own name for the device
-- rank         the rank that holds the memory
-- process_id   its process
-- path         from a name in the code to the tensors; NULL if no Python object leads to them, and in the last row
-- via          tensor, view, grad, graph, traceback, cycle or native
-- bytes        in the blocks that are kept
-- blocks       how many they are
-- shown_bytes  how much of them some tensor covers
-- category     what most of those bytes are for
-- file         the source file of the line that made the most of them
-- line         that line
-- lines        how many lines made them
-- is_rest      true in one last row, which adds up what the limit and the sizes left out
-- census_id    the census, as in the view `keepers`
-- reason       why it was taken: oom, growth, exit or asked
-- step         optimizer steps finished before it
-- ts_ns        when it was taken
-- complete     false if it gave up
WITH chosen AS (
    FROM _census_choices
    WHERE choice = $choice
        AND _among(process_id, $process_ids)
        AND _among(_place(gpu_id, device), $places)
),
selected AS (
    SELECT
        process_id, device, path, via, bytes, blocks, shown_bytes, category, file, line,
        CASE WHEN $by_block THEN bytes // blocks END AS block_bytes,
        sum(bytes) OVER (PARTITION BY process_id, device, path, via, block_bytes, file, line) AS line_bytes,
        sum(bytes) OVER (PARTITION BY process_id, device, path, via, block_bytes, category) AS category_bytes
    FROM keepers
    SEMI JOIN chosen USING (process_id, device, census_id)
    WHERE true
        AND _from_source(process_id, site_id, $file, $line, $call, $region)
        AND _from_op(op, $op, $exclude_op)
        AND _from_module(process_id, module, $module, $exclude_module)
        AND _one_of(phase, $phase, $exclude_phase)
        AND _one_of(category, $category, $exclude_category)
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
listed AS (
    SELECT *, row_number() OVER (PARTITION BY process_id, device ORDER BY block_bytes DESC, bytes DESC, path, via) AS turn
    FROM folded
    WHERE _within(coalesce(block_bytes, bytes), $min_bytes, $max_bytes)
    QUALIFY turn <= $most
),
rest AS (
    SELECT
        process_id, device, sum(bytes)::BIGINT AS bytes, sum(blocks)::BIGINT AS blocks,
        sum(shown_bytes)::BIGINT AS shown_bytes
    FROM folded
    SEMI JOIN listed USING (process_id, device)
    ANTI JOIN listed l
        ON (l.process_id, l.device, l.path, l.via, l.block_bytes)
            IS NOT DISTINCT FROM (folded.process_id, folded.device, folded.path, folded.via, folded.block_bytes)
    GROUP BY ALL
)
SELECT
    host, device, rank, process_id, path, via, bytes, blocks, shown_bytes, category, file, line, lines,
    turn IS NULL AS is_rest, census_id, reason, step, ts_ns, complete
FROM (FROM listed UNION ALL BY NAME FROM rest)
JOIN chosen USING (process_id, device)
ORDER BY census_bytes DESC, process_id, device, turn NULLS LAST
