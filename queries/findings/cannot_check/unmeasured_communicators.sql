-- Processes that made a communicator whose size is unknown.
SELECT DISTINCT process_id FROM driver_calls WHERE kind = 'communicator' AND bytes IS NULL
