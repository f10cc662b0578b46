-- For each process group, what each rank did at the numbers that matter: the call that a finding reports (by its
-- start, in $instants), or else the last that all reached; those around it; and the last of each rank.
-- Ranks with the same calls, in the same state, share a row. Sends and receives have no number in common, so they
-- are counted separately, rank by rank.
WITH numbered AS MATERIALIZED (
    SELECT
        process_id, call_id, group_name, seq IS NULL AS is_pairwise, list_contains($instants::BIGINT[], ts_ns) AS is_mismatch,
        coalesce(seq, count(*) OVER (PARTITION BY process_id, group_name, seq IS NULL ORDER BY call_id) - 1) AS number
    FROM _raw_collectives
),
groups AS (
    SELECT DISTINCT ON (process_id, group_name) process_id, group_name, ranks AS members, description
    FROM _raw_groups
    ORDER BY process_id, group_name, ts_ns DESC
),
lasts AS MATERIALIZED (
    SELECT
        process_id, group_name, is_pairwise, dense_rank() OVER (ORDER BY members, group_name, is_pairwise) AS channel,
        members, description, last_number, mismatch_number
    FROM (
        SELECT
            process_id, group_name, is_pairwise, max(number) AS last_number, min(number) FILTER (is_mismatch) AS mismatch_number
        FROM numbered
        GROUP BY ALL
    )
    LEFT JOIN groups USING (process_id, group_name)
),
channels AS MATERIALIZED (
    SELECT
        channel, is_pairwise, any_value(members) AS members, min(mismatch_number) AS mismatch,
        left(coalesce(nullif(min(description), 'undefined'), min(group_name)), 60) AS name,
        coalesce(mismatch, min(last_number)) AS focus,
        list_sort(list_distinct(
            range(greatest(focus - 2, 0), least(focus + 1, max(last_number)) + 1) || list_sort(list_distinct(list(last_number)))[-3:]
        )) AS numbers
    FROM lasts
    GROUP BY channel, is_pairwise
),
chosen AS (
    SELECT process_id, call_id, channel, number
    FROM numbered
    JOIN lasts USING (process_id, group_name, is_pairwise)
    JOIN channels USING (channel)
    WHERE list_contains(numbers, number)
),
last_calls AS (
    SELECT
        channel, process_id,
        list({
            'number': number, 'op': left(op, 40), 'bytes': bytes, 'dtype': left(dtype, 20), 'file': right(file, 200),
            'line': line, 'outcome': outcome, 'peer': if(seq IS NULL, peer, NULL)
        } ORDER BY number) AS calls
    FROM collectives
    JOIN chosen USING (process_id, call_id)
    GROUP BY ALL
),
-- A member that made no call in the group has a row too.
participants AS (
    SELECT channel, process_id FROM lasts
    UNION
    SELECT channel, process_id
    FROM (SELECT channel, unnest(members) AS rank FROM channels WHERE NOT is_pairwise)
    JOIN _processes USING (rank)
),
alike AS (
    SELECT
        channel, list(rank ORDER BY rank) AS ranks, exit_state, mode IS DISTINCT FROM 'fallback' AS sees_ends,
        coalesce(calls, []) AS calls
    FROM participants
    LEFT JOIN last_calls USING (channel, process_id)
    JOIN _processes USING (process_id)
    WHERE rank IS NOT NULL
    GROUP BY channel, exit_state, sees_ends, calls
)
SELECT name, is_pairwise, mismatch, focus, numbers, rows
FROM channels
JOIN (SELECT channel, list(alike ORDER BY ranks[1]) AS rows FROM alike GROUP BY channel) USING (channel)
ORDER BY channel
