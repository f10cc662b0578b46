-- How much more each process could have put on each device when that was at its fullest.
CREATE VIEW _room AS
WITH on_gpu AS (
    SELECT
        gpu_id,
        total_bytes - list_sum([allocated_bytes, context_bytes, library_bytes, foreign_bytes, -unmapped_bytes])::BIGINT AS room
    FROM gpu_peaks
),
on_host AS (
    SELECT host, min(least(available_bytes, cgroup_limit_bytes - cgroup_used_bytes)) AS room FROM host_limits GROUP BY host
)
SELECT process_id, device, if(gpu_id IS NULL, h.room, g.room) AS signed_bytes, if(signed_bytes < 0, 0, signed_bytes) AS room_bytes
FROM _devices
LEFT JOIN on_gpu g USING (gpu_id)
LEFT JOIN on_host h USING (host)
