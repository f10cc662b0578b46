CREATE MACRO _is_leak(harmless_reason) AS coalesce(harmless_reason = 'too_slow', true);

-- One row per process, device and call site that leaks, however slowly.
CREATE VIEW _leaks AS
SELECT * FROM _classified_growth WHERE _is_leak(harmless_reason)
