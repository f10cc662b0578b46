-- The processes that a question can select. Without a launcher's numbering, nodes count in order of their ranks.
SELECT
    process_id, rank, local_rank, host, pid,
    coalesce(node_rank, dense_rank() OVER (ORDER BY first_rank, host) - 1) AS node
FROM (SELECT *, min(rank) OVER (PARTITION BY host) AS first_rank FROM processes)
