-- One row per sequence and member: how many calls it has entered, and a checksum of their arguments.
-- What a rank receives from any source cannot be matched.
CREATE TABLE _call_sequences AS
WITH counts AS (
    SELECT
        sequence_id, group_id, sender, receiver, process_id,
        max(seq) + 1 AS calls, bit_xor(hash(seq, signature, dtype, agreed_elements)) AS checksum
    FROM _sequenced_calls
    GROUP BY ALL
),
sequences AS (
    SELECT DISTINCT sequence_id, group_id, sender, receiver
    FROM counts
    ANTI JOIN (SELECT group_id, receiver FROM counts WHERE sender IS NULL) USING (group_id, receiver)
),
members AS (
    SELECT * FROM sequences JOIN _group_members USING (group_id) WHERE receiver IS NULL
    UNION ALL BY NAME
    SELECT *
    FROM (SELECT *, unnest([sender, receiver]) AS group_rank FROM sequences WHERE sender <> receiver)
    JOIN _group_members USING (group_id, group_rank)
),
counted AS (
    SELECT m.*, coalesce(calls, 0) AS calls, checksum
    FROM members m
    LEFT JOIN counts c USING (sequence_id, process_id)
    WHERE c.calls IS NOT NULL OR NOT (truncated OR late_start)
    -- A rank cannot get far without the others, so a member with no calls at all has lost its file.
    QUALIFY process_id IN (SELECT process_id FROM counts) OR max(c.calls) OVER (PARTITION BY sequence_id) <= 1
)
SELECT
    *,
    min(calls) OVER own AS slowest,
    max(calls) OVER own AS fastest,
    count(*) OVER own AS members,
    min(checksum) OVER own <> max(checksum) OVER own AS may_differ,
    bool_or(late_start) OVER own AS may_be_offset
FROM counted
WINDOW own AS (PARTITION BY sequence_id)
