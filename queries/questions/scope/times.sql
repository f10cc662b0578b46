-- The first and the last allocator event of the job.
SELECT min(start_ns) AS start_ns, max(end_ns) AS end_ns FROM timeline
