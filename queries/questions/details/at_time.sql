-- One time for every process and device.
SELECT process_id, device, $since_ns::BIGINT AS ts_ns FROM peaks
