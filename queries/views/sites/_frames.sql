-- The recorded frames. Those of the packages that the reader chose count as the user's too, and a notebook's cell
-- goes by its number.
CREATE VIEW _frames AS
SELECT
    process_id, frame_id, coalesce('In[' || number || ']', file) AS file, line, function,
    is_user OR file IN (SELECT file FROM _user_package_files) AS is_user
FROM _raw_frames
LEFT JOIN (SELECT process_id, file, max(number) AS number FROM _raw_cells GROUP BY ALL) USING (process_id, file)
