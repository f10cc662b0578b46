-- One row per process, device and site that keeps growing for no good reason.
CREATE VIEW _leaks AS
SELECT * EXCLUDE (harmless_reason) FROM _classified_growth WHERE harmless_reason IS NULL
