-- The sites of some files (given by the end of their path; '' for any of the user's) and a line (0 for any).
-- A line includes what the code that it calls allocates. A whole file of the user's does not, or the main script
-- would match everything.
CREATE MACRO _sites_at(files, wanted_line) AS TABLE
SELECT DISTINCT process_id, site_id
FROM (SELECT process_id, site_id, file AS own_file, unnest(stack) AS frame FROM sites)
WHERE list_bool_or([
        CASE
            WHEN wanted = '' THEN frame.is_user
            ELSE suffix(
                '/' || replace(frame.file, '\', '/'),
                '/' || regexp_replace(replace(wanted, '\', '/'), '^\.?/', '')
            )
        END
        FOR wanted IN files
    ])
    AND (frame.line = wanted_line OR (wanted_line = 0 AND (frame.file = own_file OR NOT frame.is_user)));
