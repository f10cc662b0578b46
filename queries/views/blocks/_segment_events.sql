CREATE VIEW _segment_events AS
SELECT * FROM _summary_segment_events SEMI JOIN _files USING (file_id)
