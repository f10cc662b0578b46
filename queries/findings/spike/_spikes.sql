-- Each way in which a process's peak on a device is higher than its usual work needs.
CREATE TABLE _spikes AS
WITH lines AS (
    SELECT
        process_id, device, cause, file, line,
        arg_max(op, _highest_first(bytes, -allocation_id)) AS op,
        arg_max(site_id, _highest_first(bytes, -allocation_id)) AS site_id,
        sum(bytes)::BIGINT AS bytes,
        max(bytes) AS largest_bytes,
        count(*) AS blocks,
        max(step) AS step
    FROM _spike_blocks
    GROUP BY ALL
),
levels AS (
    SELECT
        process_id, device, peak_allocated_bytes AS peak_bytes, peak_step,
        (
            SELECT max(peak_allocated_bytes) FROM phases f
            WHERE f.process_id = p.process_id AND f.device = p.device AND phase <> 'optimizer'
        ) AS outside_optimizer_bytes,
        (
            SELECT if(count(*) >= _spike_limits().least_steps, quantile_disc(peak_allocated_bytes, 0.75), NULL)
                FROM steps s
            WHERE s.process_id = p.process_id AND s.device = p.device
        ) AS usual_bytes
    FROM peaks p
),
-- A pipeline's last stage keeps the output of every micro-batch, and then joins them in a copy.
pipeline_outputs AS (
    SELECT process_id, device, 'pipeline' AS cause, t.file, t.line, t.op, site_id, largest_bytes AS bytes
    FROM site_stats t
    JOIN _sites USING (process_id, site_id)
    WHERE t.op = 'aten::cat' AND innermost_file LIKE '%distributed/pipelining/microbatch.py'
),
unusual_steps AS (
    SELECT process_id, device, 'step' AS cause, file, line, op, site_id, peak_bytes - usual_bytes AS bytes
    FROM lines
    JOIN levels USING (process_id, device)
    WHERE step = peak_step AND peak_bytes >= _spike_limits().unusual_ratio * usual_bytes
    QUALIFY row_number() OVER (PARTITION BY process_id, device ORDER BY lines.bytes DESC, line) = 1
),
candidates AS (
    SELECT
        *,
        max(largest_bytes) OVER (
            PARTITION BY process_id, device ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE CURRENT ROW
        ) AS next_largest_bytes
    FROM lines
    UNION ALL BY NAME SELECT * FROM pipeline_outputs
    UNION ALL BY NAME SELECT * FROM unusual_steps
)
SELECT process_id, device, cause, file, line, op, site_id, bytes, peak_bytes, peak_step, usual_bytes, outside_optimizer_bytes
FROM candidates
JOIN levels USING (process_id, device)
WHERE bytes >= _spike_limits().least_bytes AND CASE cause
    WHEN 'optimizer' THEN outside_optimizer_bytes <= _spike_limits().other_phases_share * peak_bytes
        AND bytes >= if(op LIKE '%foreach%', _spike_limits().foreach_share, _spike_limits().optimizer_share) * peak_bytes
    WHEN 'short_lived' THEN bytes >= greatest(_spike_limits().brief_bytes, peak_bytes / _spike_limits().brief_parts)
        AND (largest_bytes >= _spike_limits().block_ratio * next_largest_bytes OR blocks > 1
            AND bytes >= _spike_limits().line_ratio * next_largest_bytes)
    WHEN 'step' THEN true
    ELSE cause IS NOT NULL AND bytes >= peak_bytes / _spike_limits().named_parts
END
