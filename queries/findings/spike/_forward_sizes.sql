-- The sizes of what forward had made at each peak, in the processes that ever cast a tensor.
CREATE TABLE _forward_sizes AS
SELECT moment_id, coalesce(_known(requested_bytes), bytes) AS size
FROM _moment_blocks
JOIN (
    SELECT process_id, site_id, category
    FROM _sites
    WHERE phase = 'forward' AND process_id IN (SELECT process_id FROM _sites WHERE _is_cast(op))
) USING (process_id, site_id)
WHERE moment = 'peak' AND NOT deferred AND _category(label, category) <> 'parameter'
GROUP BY ALL
