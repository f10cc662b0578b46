-- The RAM that the job holds on each host, whenever one of its processes was sampled.
CREATE VIEW _host_totals AS
WITH changes AS (
    SELECT host, ts_ns, sampled, bytes - lag(bytes, 1, 0) OVER (PARTITION BY host, process_id ORDER BY ts_ns) AS change
    FROM _host_levels
)
SELECT host, ts_ns, (sum(change) OVER (PARTITION BY host ORDER BY ts_ns))::BIGINT AS bytes
FROM changes
QUALIFY sampled
