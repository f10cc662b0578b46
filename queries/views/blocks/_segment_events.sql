-- The segment rows, without those of `peak` and `oom` files that only repeat the events.
CREATE VIEW _segment_events AS
SELECT * FROM _summary_segment_events SEMI JOIN _event_files USING (file_id)
