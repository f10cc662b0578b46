-- What each process calls each device.
SELECT process_id, device, gpu_id, gpu_uuid, used FROM devices
