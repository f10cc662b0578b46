-- One row per process and device that leaks: how fast, and how long the GPU or the host can bear it.
CREATE TABLE _leak_outlook AS
WITH totals AS (
    SELECT
        process_id, host, rank, device, gpu_id, gpu_uuid,
        sum(growth_bytes)::BIGINT AS growth_bytes,
        sum(growth_blocks)::BIGINT AS growth_blocks,
        sum(bytes_per_step) AS bytes_per_step,
        sum(bytes_per_second) AS bytes_per_second
    FROM _leaks
    GROUP BY ALL
),
gpu_room AS (
    SELECT
        gpu_id,
        total_bytes - list_sum([allocated_bytes, context_bytes, library_bytes, foreign_bytes])::BIGINT AS room_bytes
    FROM gpu_peaks
),
host_room AS (
    SELECT host, min(least(available_bytes, cgroup_limit_bytes - cgroup_used_bytes)) AS room_bytes
    FROM host_limits
    GROUP BY host
),
placed AS (
    SELECT t.*, if(gpu_id IS NULL, h.room_bytes, g.room_bytes) AS room
    FROM totals t
    LEFT JOIN gpu_room g USING (gpu_id)
    LEFT JOIN host_room h USING (host)
)
SELECT
    * EXCLUDE (room),
    if(room < 0, 0, room) AS room_bytes,
    floor(room_bytes / nullif(sum(bytes_per_step) OVER sharing, 0))::BIGINT AS steps_left,
    room_bytes / nullif(sum(bytes_per_second) OVER sharing, 0) AS seconds_left
FROM placed
WINDOW sharing AS (PARTITION BY host, gpu_id)
