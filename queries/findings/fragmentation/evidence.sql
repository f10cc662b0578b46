-- Each process's last OOM that its own cache would have prevented, and the blocks that kept the cache fragmented.
WITH lines AS (
    SELECT
        moment_id,
        {'file': file, 'line': line, 'op': arg_max(op, bytes), 'bytes': sum(bytes)::BIGINT, 'blocks': sum(blocks)::BIGINT,
            'free_bytes': sum(blocked_free_bytes)::BIGINT} AS entry
    FROM _segment_blockers
    WHERE moment = 'oom'
    GROUP BY moment_id, file, line
),
worst AS (
    SELECT moment_id, list(entry ORDER BY entry.free_bytes DESC, entry.line)[:3] AS blockers FROM lines GROUP BY ALL
)
SELECT
    process_id, rank, device, outcome <> 'survived' AS is_fatal, requested_bytes, cached_bytes, largest_free_bytes,
    oom_id, ts_ns, private_free_bytes, other_stream_free_bytes, blockers,
    coalesce(blockers[1].file, file) AS file,
    if(blockers[1].file IS NULL, line, blockers[1].line) AS line
FROM _oom_causes
LEFT JOIN worst USING (moment_id)
WHERE verdict = 'fragmented'
QUALIFY row_number() OVER (PARTITION BY process_id, device ORDER BY oom_id DESC) = 1
ORDER BY cached_bytes DESC, process_id
