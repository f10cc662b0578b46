-- The job's clock, which the page's timeline has too: from the start of the recording until the job was last seen.
WITH events AS (SELECT min(start_ns) AS first_ns, max(end_ns) AS last_ns FROM timeline),
recorded AS (SELECT min(started_ns) AS started_ns, max(last_seen_ns) AS last_seen_ns FROM _processes WHERE mode <> 'imported')
SELECT if(first_ns IS NULL, NULL, least(first_ns, started_ns)) AS start_ns, greatest(last_ns, last_seen_ns) AS end_ns
FROM events, recorded
