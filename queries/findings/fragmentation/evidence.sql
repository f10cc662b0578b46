-- Each process's last OOM that its own cache would have prevented, and the blocks that kept the cache in pieces.
WITH pins AS (
    SELECT moment_id, file, line, arg_max(op, bytes) AS op, sum(bytes)::BIGINT AS bytes, sum(blocks)::BIGINT AS blocks,
        sum(pinned_free_bytes)::BIGINT AS free_bytes
    FROM _pins
    WHERE moment = 'oom'
    GROUP BY ALL
),
worst AS (
    SELECT
        moment_id,
        list(
            {'file': file, 'line': line, 'op': op, 'bytes': bytes, 'blocks': blocks, 'free_bytes': free_bytes}
            ORDER BY free_bytes DESC, line
        )[:3] AS pins
    FROM pins
    GROUP BY ALL
),
layouts AS (
    SELECT
        moment_id,
        sum(if(s.pool > 0, free_bytes, 0))::BIGINT AS private_free_bytes,
        sum(if(s.stream <> o.stream, free_bytes, 0))::BIGINT AS other_stream_free_bytes
    FROM segments s
    JOIN ooms o USING (oom_id)
    GROUP BY ALL
)
SELECT
    process_id, rank, device, outcome <> 'survived' AS is_fatal, requested_bytes, cached_bytes, largest_free_bytes, room_bytes,
    oom_id, private_free_bytes, other_stream_free_bytes, pins,
    coalesce(pins[1].file, file) AS file,
    if(pins[1].file IS NULL, line, pins[1].line) AS line
FROM _oom_causes
LEFT JOIN worst USING (moment_id)
LEFT JOIN layouts USING (moment_id)
WHERE verdict = 'fragmented'
QUALIFY row_number() OVER (PARTITION BY process_id, device ORDER BY oom_id DESC) = 1
ORDER BY cached_bytes DESC, process_id
