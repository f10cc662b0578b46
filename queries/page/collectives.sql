-- The last calls of each rank. Ranks that ended with the same calls, in the same state, share a row.
WITH latest AS (
    SELECT process_id, unnest(max(call_id, $calls)) AS call_id FROM _raw_collectives GROUP BY process_id
),
tails AS (
    SELECT
        process_id,
        list({
            'seq': seq, 'op': left(op, 40), 'bytes': bytes, 'file': right(file, 200), 'line': line, 'outcome': outcome,
            'group': left(coalesce(nullif(group_description, 'undefined'), group_name), 60), 'peer': if(seq IS NULL, peer, NULL)
        } ORDER BY call_id) AS calls
    FROM collectives
    SEMI JOIN latest USING (process_id, call_id)
    GROUP BY process_id
)
SELECT list(rank ORDER BY rank) AS ranks, exit_state, coalesce(calls, []) AS calls
FROM _processes
LEFT JOIN tails USING (process_id)
WHERE rank IS NOT NULL AND EXISTS (SELECT 1 FROM tails)
GROUP BY exit_state, calls
ORDER BY min(rank)
