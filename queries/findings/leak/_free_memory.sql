-- How much more each process could have put on each device when that was at its fullest.
CREATE VIEW _free_memory AS
SELECT
    process_id, d.device,
    if(gpu_id IS NULL, least_free_bytes, g.total_bytes
        - list_sum([allocated_bytes, context_bytes, library_bytes, foreign_bytes, -unmapped_bytes])::BIGINT) AS signed_bytes,
    if(signed_bytes < 0, 0, signed_bytes) AS free_bytes
FROM _devices d
LEFT JOIN _host_pressure USING (host)
LEFT JOIN gpu_peaks g USING (gpu_id)
