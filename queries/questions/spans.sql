-- The time ranges in which a question looks for the highest point, each with that point. $spans says which kind.
-- These macros are written in place of each call, as filters.sql explains.
CREATE MACRO _spans() AS TABLE
SELECT *, peak_step AS step, NULL::VARCHAR AS part, NULL::BIGINT AS end_ns FROM peaks WHERE $spans = 'whole'
UNION ALL BY NAME FROM _step_spans() WHERE $spans = 'steps'
UNION ALL BY NAME FROM _phase_spans() WHERE $spans = 'phases'
UNION ALL BY NAME FROM _time_spans() WHERE $spans = 'times'
UNION ALL BY NAME FROM _region_spans() WHERE $spans = 'regions';

CREATE MACRO _in_window() AS true
    AND _in_steps(step, $steps, $min_step, $max_step)
    AND _within(peak_ns, $since_ns, $until_ns);

CREATE MACRO _step_spans() AS TABLE FROM steps WHERE _in_window();

CREATE MACRO _phase_spans() AS TABLE
SELECT * RENAME (phase AS part) FROM phases WHERE _one_of(phase, $phase, NULL) AND _in_window();

-- The intervals between two times, and the level at the first of those times.
CREATE MACRO _time_spans() AS TABLE
SELECT * REPLACE (
    coalesce($until_ns, end_ns) AS end_ns,
    if(earlier, end_allocated_bytes, peak_allocated_bytes) AS peak_allocated_bytes,
    if(earlier, end_reserved_bytes, peak_reserved_bytes) AS peak_reserved_bytes,
    if(earlier, $since_ns, peak_ns) AS peak_ns,
    if(earlier, NULL, peak_seq) AS peak_seq
)
FROM (
    SELECT *, coalesce(peak_ns < $since_ns, false) AS earlier
    FROM timeline
    WHERE _within(peak_ns, NULL, $until_ns) AND _within((SELECT max(ended_ns) FROM _process_ends), $since_ns, NULL)
    QUALIFY NOT earlier OR row_number() OVER (PARTITION BY process_id, device, earlier ORDER BY end_ns DESC) = 1
);

-- The highest point that an allocation inside each region reached, in each step. This reads every event.
CREATE MACRO _region_spans() AS TABLE
WITH marked AS (
    SELECT name AS part, process_id, site_id
    FROM _sites_during($region::VARCHAR[])
    JOIN (SELECT process_id, site_id, phase FROM _sites) USING (process_id, site_id)
    WHERE _one_of(phase, $phase, NULL)
),
highest AS (
    SELECT
        process_id, _device_name(device) AS device, _known(step) AS step, part,
        max(allocated) AS peak_allocated_bytes, _known(max(reserved)) AS peak_reserved_bytes,
        arg_max(ts_ns, (allocated, -seq)) AS peak_ns, arg_max(seq, (allocated, -seq)) AS peak_seq,
        arg_max(site_id, (allocated, -seq)) AS peak_site_id
    FROM _raw_events
    JOIN marked USING (process_id, site_id)
    WHERE kind = _kind('alloc')
        AND _among(process_id, $process_ids)
        AND _in_steps(step, $steps, $min_step, $max_step)
        AND _within(ts_ns, $since_ns, $until_ns)
    GROUP BY ALL
)
SELECT highest.*, host, rank, gpu_id, gpu_uuid FROM highest JOIN _devices USING (process_id, device);
