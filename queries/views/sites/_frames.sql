-- The recorded frames. Frames of the packages named by --packages count as the user's code too, and a notebook's cell
-- is named by its number.
CREATE VIEW _frames AS
SELECT
    process_id, frame_id, coalesce('In[' || number || ']', file) AS file, line, function,
    is_user OR file IN (SELECT file FROM _user_package_files) AS is_user
FROM _raw_frames
LEFT JOIN (SELECT process_id, file, max(number) AS number FROM _raw_cells GROUP BY ALL) USING (process_id, file)
