-- A peak above the GPU's size means that some of it was elsewhere, and it is unknown how much.
SELECT process_id
FROM _peaks
JOIN gpu_peaks g USING (gpu_id)
WHERE (peak_bytes - coalesce(unmapped_bytes, 0) <= total_bytes) IS NOT true
