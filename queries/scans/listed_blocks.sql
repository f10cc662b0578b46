-- The blocks that checkpoints list.
SELECT * EXCLUDE (allocated, reserved)
FROM rows
WHERE _is_about_block(kind)
