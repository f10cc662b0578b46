-- The highest of some spans for each process, device and part (a phase or region), and the allocation that reached it.
CREATE MACRO _highest(spans, process_ids, places, per_step, regions) AS TABLE
SELECT
    host, rank, h.process_id, device, gpu_uuid, gpu_id, peak_allocated_bytes, peak_reserved_bytes, peak_ns, peak_seq, step,
    coalesce(if(regions IS NULL, part, NULL), s.phase) AS phase, if(regions IS NULL, NULL, part) AS region, op, file, line,
    site_id, module
FROM (
    SELECT * REPLACE (max(peak_reserved_bytes) OVER same AS peak_reserved_bytes)
    FROM query_table(spans)
    WHERE peak_allocated_bytes > 0 AND _among(process_id, process_ids) AND _among(_place(gpu_id, device), places)
    WINDOW same AS (PARTITION BY process_id, device, part, CASE WHEN per_step THEN step END)
    QUALIFY row_number() OVER (same ORDER BY peak_allocated_bytes DESC, peak_ns) = 1
) h
LEFT JOIN _sites s ON s.process_id = h.process_id AND site_id = peak_site_id
