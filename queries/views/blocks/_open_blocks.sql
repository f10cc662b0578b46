-- The last row about each block that the allocator still holds at the end of one of `_event_files`.
CREATE VIEW _open_blocks AS
FROM _summary_open_blocks
UNION ALL
FROM _blocks_in_gaps
