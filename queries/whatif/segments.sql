-- The rows about segments in the files of `intervals`, with when each segment was made.
WITH own AS (
    FROM _segment_events WHERE process_id = $process_id AND ordinal = $ordinal
)
SELECT
    e.file_id, e.seq, e.kind, e.address, e.bytes, greatest(e.stream, 0) AS stream, greatest(e.pool, 0) AS pool,
    e.site_id, coalesce(made.seq, 0) AS made_seq
FROM (FROM own SEMI JOIN intervals USING (file_id)) e
ASOF LEFT JOIN (FROM own WHERE kind = _kind('segment_alloc')) made ON e.address = made.address AND e.seq >= made.seq
WHERE e.seq <= $last_seq
ORDER BY e.file_id, e.seq, _is_segment_change(e.kind), e.address
