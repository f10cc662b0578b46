-- The dtype and shape of a call site's blocks of one size, if all those that were seen have the same.
CREATE VIEW _block_shapes AS
SELECT
    process_id, _device_name(device) AS device, site_id, requested_bytes,
    if(min(dtype) = max(dtype), min(dtype), NULL) AS dtype,
    if(min(shape) = max(shape), min(shape), NULL) AS shape
FROM _raw_forms
WHERE dtype IS NOT NULL
GROUP BY process_id, device, site_id, requested_bytes
