-- The root modules that ran, once each, largest first.
SELECT
    name, arg_max(wrapper, wrapper IS NOT NULL) AS wrapper, parameter_bytes, max(parameters) AS parameters,
    max(trainable_parameters) AS trainable_parameters, arg_min(process_id, coalesce(rank, 1e9)) AS process_id,
    min(rank) AS rank
FROM models
WHERE parameter_bytes > 0
    AND _among(process_id, $process_ids)
GROUP BY ALL
ORDER BY parameter_bytes DESC, name
