-- One row per channel and member: how many calls it has entered, and a sum that differs if they do.
-- What a rank receives from any source cannot be matched.
CREATE TABLE _channels AS
WITH counts AS (
    SELECT
        channel_id, group_id, sender, receiver, process_id,
        max(seq) + 1 AS calls, bit_xor(hash(seq, manner, dtype, agreed_elements)) AS checksum
    FROM _channel_calls
    GROUP BY ALL
),
channels AS (
    SELECT DISTINCT channel_id, group_id, sender, receiver
    FROM counts
    ANTI JOIN (SELECT group_id, receiver FROM counts WHERE sender IS NULL) USING (group_id, receiver)
),
members AS (
    SELECT * FROM channels JOIN _group_members USING (group_id) WHERE receiver IS NULL
    UNION ALL BY NAME
    SELECT *
    FROM (SELECT *, unnest([sender, receiver]) AS place FROM channels WHERE sender <> receiver)
    JOIN _group_members USING (group_id, place)
),
counted AS (
    SELECT m.*, coalesce(calls, 0) AS calls, checksum
    FROM members m
    LEFT JOIN counts c USING (channel_id, process_id)
    WHERE c.calls IS NOT NULL OR NOT (truncated OR late_start)
    -- Nobody gets far alone, so a member with no calls at all has lost its file.
    QUALIFY process_id IN (SELECT process_id FROM counts) OR max(c.calls) OVER (PARTITION BY channel_id) <= 1
)
SELECT
    *,
    min(calls) OVER channel AS slowest,
    max(calls) OVER channel AS fastest,
    count(*) OVER channel AS members,
    min(checksum) OVER channel <> max(checksum) OVER channel AS may_differ,
    bool_or(late_start) OVER channel AS may_be_offset
FROM counted
WINDOW channel AS (PARTITION BY channel_id)
