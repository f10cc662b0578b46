-- What was live at each OOM, and at the end of a process that the host refused memory, by category and by line.
CREATE TABLE _live_summaries AS
WITH held AS (
    SELECT h.*, builds_graph
    FROM holders h
    LEFT JOIN _sites USING (process_id, site_id)
    WHERE moment = 'oom' OR (moment = 'end' AND device = 'cpu' AND process_id IN (SELECT process_id FROM _host_ooms))
),
by_category AS (
    SELECT moment_id, category, sum(bytes)::BIGINT AS bytes, sum(if(builds_graph, bytes, 0)) AS in_graph FROM held GROUP BY ALL
),
by_line AS (
    SELECT moment_id, file, line, arg_max(op, bytes) AS op, sum(bytes)::BIGINT AS bytes, count(*) AS blocks
    FROM held
    GROUP BY ALL
)
SELECT *
FROM (
    SELECT
        moment_id,
        list({'category': category, 'bytes': bytes} ORDER BY bytes DESC, category) AS categories,
        sum(in_graph)::BIGINT AS in_graph_bytes
    FROM by_category
    GROUP BY ALL
)
JOIN (
    SELECT
        moment_id,
        list({'file': file, 'line': line, 'op': op, 'bytes': bytes, 'blocks': blocks} ORDER BY bytes DESC, line)[:3] AS lines
    FROM by_line
    GROUP BY ALL
) USING (moment_id)
