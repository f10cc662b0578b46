-- One row per rank of a sharded model and way in which it held most of the model whole, at its peak or at an OOM.
CREATE TABLE _unsharded_state AS
WITH training_devices AS (
    -- For a model that trains on a GPU, whole parameters in host RAM are the fix and not the fault.
    SELECT process_id, arg_max(device, own) AS device
    FROM devices
    JOIN _processes USING (process_id)
    WHERE (own OR device = 'cpu') AND world_size > 1
    GROUP BY ALL
),
blocks AS (
    SELECT
        process_id, h.rank, device, moment, moment_id, h.file, h.line, bytes, largest_bytes,
        CASE
            WHEN list_contains(origins, 'state_dict') OR call LIKE '%full\_tensor' ESCAPE '\'
                OR call LIKE '%summon\_full\_params' ESCAPE '\' THEN 'state_dict'
            WHEN s.category = 'parameter' THEN 'parameters'  -- FSDP's own buffer for the gathered parameters
            WHEN h.phase = 'backward' AND h.category = 'gradient' AND origin IS DISTINCT FROM 'fsdp'
                AND units IS NOT NULL THEN 'gradients'
        END AS part
    FROM site_holders h
    SEMI JOIN training_devices USING (process_id, device)
    JOIN _sharded_models USING (process_id)
    JOIN _sites s USING (process_id, site_id)
    WHERE moment IN ('peak', 'oom')
),
parts AS (
    SELECT
        process_id, rank, device, moment = 'oom' AS failed, moment_id, part,
        sum(bytes) AS held_bytes, max(largest_bytes) AS largest_bytes,
        arg_max_null(file, bytes) AS file, arg_max_null(line, bytes) AS line
    FROM blocks
    WHERE part IS NOT NULL
    GROUP BY ALL
)
SELECT
    p.* EXCLUDE (moment_id, part), whole_bytes,
    if(part = 'parameters', if(units = 1, 'one_unit', 'not_resharded'), part) AS cause
FROM parts p
JOIN _sharded_models USING (process_id)
JOIN training_devices USING (process_id, device)
WHERE held_bytes >= _unsharded_limits().least_bytes
    AND held_bytes >= if(failed AND part = 'state_dict', _unsharded_limits().gathering_share,
        _unsharded_limits().whole_share) * if(part = 'gradients', trainable_bytes, whole_bytes)
    AND (part = 'state_dict' OR (held_bytes >= _unsharded_limits().least_layers * largest_bytes
        AND (units = 1 OR units > _unsharded_limits().few_units)))
QUALIFY row_number() OVER (PARTITION BY process_id, part ORDER BY failed DESC, held_bytes DESC) = 1
