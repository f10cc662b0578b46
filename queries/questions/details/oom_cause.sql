-- All that is known of one failed allocation.
SELECT * FROM _oom_causes WHERE oom_id = $oom_id
