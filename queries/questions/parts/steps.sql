-- The selected steps.
AND step IN (SELECT unnest($steps::BIGINT[]))
AND step >= $min_step
AND step <= $max_step
