-- What each process calls each device.
SELECT process_id, device, gpu_uuid, _place(gpu_id, device) AS place, gpu_id IS NOT NULL AS is_gpu, used
FROM devices
