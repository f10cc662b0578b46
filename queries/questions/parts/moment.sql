-- The selected moments: one kind for GPUs, and one for the host's memory.
AND moment IN ($gpu_moment, $host_moment)
AND moment = CASE WHEN gpu_id IS NULL THEN $host_moment ELSE $gpu_moment END
AND oom_id = $oom_id
