-- The blocks that have no free event: live at the end, or lost in a gap. Columns are those of an event.
CREATE TABLE _unfreed_blocks AS
WITH freed AS (
    SELECT process_id, allocation_id FROM _summary_frees WHERE _is_free(kind)
    UNION ALL
    SELECT process_id, allocation_id FROM _summary_open_blocks WHERE kind = _kind('free_deferred')
)
SELECT c.*, if(leaves_live AND kind <> _kind('live_deferred'), 'live', 'lost') AS end_state
FROM _open_blocks c
LEFT JOIN _event_files f USING (file_id)
ANTI JOIN freed ON freed.process_id = c.process_id AND freed.allocation_id = c.allocation_id
QUALIFY row_number() OVER (PARTITION BY c.process_id, c.allocation_id ORDER BY last_seq DESC, file_id DESC) = 1
