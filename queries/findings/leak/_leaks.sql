-- One row per process, device and site that keeps growing for no good reason.
CREATE VIEW _leaks AS
SELECT * EXCLUDE (excuse) FROM _judged_growth WHERE excuse IS NULL
