-- The tables of calls. A channel is a group's numbered collectives, or its other calls: sends, receives and those of a
-- profile. Each channel has a table, but those of a finding about order share one. `reported` has the findings' calls,
-- and $always_blamed the ranks of those whose calls are not known.
--
-- Collectives are aligned by their number: the one reported or else the last that all reached, those around it, and
-- each rank's last. A table that is `in_order` has each rank's calls as it made them, with the first that is reported,
-- or else the last, in column 0. Ranks with the same calls, in the same state, share a row.
WITH calls AS (
    SELECT process_id, call_id, coalesce(group_name, '') AS group_name, seq IS NOT NULL AS is_numbered, seq, pair_seq
    FROM _raw_collectives
),
groups AS (
    SELECT DISTINCT ON (process_id, group_name) process_id, group_name, ranks AS members, description
    FROM _raw_groups
    ORDER BY process_id, group_name, ts_ns DESC
),
callers AS MATERIALIZED (
    SELECT
        process_id, group_name, is_numbered, members, description, max(last_seq) AS last_seq,
        dense_rank() OVER (ORDER BY members, group_name, is_numbered DESC) AS channel
    FROM (
        SELECT process_id, group_name, is_numbered, max(seq) AS last_seq FROM calls GROUP BY ALL
        UNION ALL
        SELECT process_id, group_name, seq IS NOT NULL, NULL FROM reported
    )
    LEFT JOIN groups USING (process_id, group_name)
    GROUP BY process_id, group_name, is_numbered, members, description
),
reports AS MATERIALIZED (
    SELECT r.*, channel
    FROM reported r
    JOIN callers c ON c.process_id = r.process_id AND c.group_name = r.group_name AND is_numbered = (seq IS NOT NULL)
),
channels AS MATERIALIZED (
    SELECT
        dense_rank() OVER (ORDER BY finding, if(is_about_order, 0, channel)) AS table_id, channel, finding,
        coalesce(is_about_order, false) OR NOT is_numbered AS in_order,
        any_value(members) AS members, min(group_name) AS group_name, min(description) AS description,
        if(in_order, 0, coalesce(reported_seq, min(last_seq))) AS focus,
        range(greatest(focus - 2, 0), least(focus + 1, max(last_seq)) + 1)
            || list_sort(list_distinct(list(last_seq)))[-3:] AS numbers
    FROM callers
    LEFT JOIN (SELECT channel, finding, is_about_order, min(seq) AS reported_seq FROM reports GROUP BY ALL) USING (channel)
    GROUP BY channel, finding, is_about_order, is_numbered, reported_seq
),
candidates AS (
    SELECT
        table_id, process_id, call_id, seq, pair_seq, in_order, finding,
        coalesce((finding, process_id, call_id) IN (SELECT (finding, process_id, call_id) FROM reports), false) AS is_reported
    FROM calls
    JOIN callers USING (process_id, group_name, is_numbered)
    JOIN channels USING (channel)
    WHERE in_order OR list_contains(numbers, seq)
),
-- A rank that never made the reported call has column 0 empty.
positions AS (
    SELECT
        *, row_number() OVER (own ORDER BY call_id) AS position,
        count(*) FILTER (is_reported) OVER (own ORDER BY call_id) AS reported_so_far,
        count(*) OVER own + (finding IS NOT NULL AND (table_id, process_id) IN (
            SELECT (table_id, process_id) FROM reports JOIN channels USING (channel, finding)
        ))::INTEGER AS last_position
    FROM candidates
    WINDOW own AS (PARTITION BY table_id, process_id)
),
chosen AS (
    SELECT
        table_id, process_id, call_id, pair_seq, is_reported,
        CASE
            WHEN NOT in_order THEN seq
            WHEN is_reported THEN reported_so_far - 1
            ELSE position - coalesce(min(position) FILTER (is_reported) OVER (PARTITION BY table_id, process_id), last_position)
        END AS place
    FROM positions
    QUALIFY NOT in_order OR place BETWEEN -2 AND if(is_reported, 3, 0)
),
cells AS (
    SELECT
        table_id, process_id,
        list({
            'place': place, 'op': left(op, 40), 'bytes': bytes, 'dtype': left(dtype, 20), 'file': right(file, 200), 'line': line,
            'outcome': if(timed_out, 'timed out', outcome), 'peer': if(seq IS NULL, peer, NULL), 'is_reported': is_reported,
            'group_name': left(group_name, 60), 'description': left(group_description, 60), 'seq': seq, 'message': pair_seq
        } ORDER BY place) AS calls
    FROM collectives
    JOIN chosen USING (process_id, call_id)
    GROUP BY ALL
),
-- A member that made no collective in the group has a row too.
participants AS (
    SELECT table_id, finding, process_id FROM callers JOIN channels USING (channel)
    UNION
    SELECT table_id, finding, process_id
    FROM (SELECT table_id, finding, unnest(members) AS rank FROM channels WHERE NOT in_order)
    JOIN _processes USING (rank)
),
alike AS (
    SELECT
        table_id, list(rank ORDER BY rank) AS ranks, exit_state, mode IS DISTINCT FROM 'fallback' AS sees_ends,
        r.process_id IS NOT NULL AS is_reported, coalesce(is_blamed, list_contains($always_blamed::INTEGER[], rank)) AS is_blamed,
        coalesce(calls, []) AS calls
    FROM participants
    LEFT JOIN cells USING (table_id, process_id)
    LEFT JOIN (SELECT DISTINCT table_id, process_id, is_blamed FROM reports JOIN channels USING (channel, finding)) r
        USING (table_id, process_id)
    JOIN _processes USING (process_id)
    WHERE rank IS NOT NULL
    GROUP BY ALL
)
SELECT
    finding IS NOT NULL AS is_reported, in_order, focus, rows,
    list({'group_name': left(group_name, 60), 'description': left(description, 60)} ORDER BY channel) AS groups
FROM channels
JOIN (SELECT table_id, list(alike ORDER BY ranks[1]) AS rows FROM alike GROUP BY table_id) USING (table_id)
GROUP BY table_id, finding, in_order, focus, rows
ORDER BY table_id
