-- How each process ran, as its ops and objects show it. A setting that the trace cannot show has no row.
--
-- setting  checkpointing, attention, precision, optimizer, parameters, batch, parallelism, compile or allocator
-- value    what it was, and how that is known
WITH traits AS (
    SELECT
        process_id,
        string_agg(DISTINCT coalesce(called, 'the job'), ' and ' ORDER BY coalesce(called, 'the job')) FILTER (stack_id IN (
            SELECT stack_id FROM _stack_frames
            WHERE regexp_matches(file, 'torch[/\\]utils[/\\]checkpoint\.py$') OR prefix(function, 'CheckpointFunction')
        )) AS recomputed,
        bool_or(regexp_matches(innermost_file, '_inductor|torchinductor_')) AS is_compiled,
        bool_or(op = 'aten::softmax' AND regexp_matches(lower(module_class), 'attention|attn')) AS has_softmax
    FROM _sites
    LEFT JOIN (SELECT process_id, module, called FROM _modules JOIN _named_models USING (model)) USING (process_id, module)
    WHERE stack_id IS NOT NULL AND phase IN ('forward', 'backward')
    GROUP BY process_id
),
ops AS (
    SELECT process_id, op, phase, NULL AS dtype FROM _sites
    UNION SELECT process_id, f.op, phase, dtype FROM _raw_forms f JOIN _sites USING (process_id, site_id)
),
found AS (
    SELECT process_id, 'checkpointing' AS setting, CASE
        WHEN process_id IN (SELECT process_id FROM _eval_steps) THEN 'on at first, and then turned off by eval mode'
        WHEN recomputed IS NOT NULL THEN format('on: ops of {} ran under torch.utils.checkpoint', recomputed)
        WHEN is_compiled IS NOT true THEN 'off: no op ran under torch.utils.checkpoint'
    END AS value
    FROM traits
    UNION
    SELECT process_id, 'attention', 'calls ran ' || CASE
        WHEN regexp_matches(op, 'flash_att') THEN 'FlashAttention'
        WHEN contains(op, 'efficient_attention') THEN 'the memory-efficient kernel of SDPA'
        WHEN contains(op, 'cudnn_attention') THEN 'the cuDNN kernel of SDPA'
        WHEN contains(op, 'attention_math') OR op = 'aten::_safe_softmax' THEN 'the math kernel of SDPA, which stores all scores'
    END
    FROM ops
    UNION
    SELECT process_id, 'attention', 'calls ran eager attention, with a softmax over all scores' FROM traits WHERE has_softmax
    UNION
    SELECT process_id, 'precision', 'weights are in ' || string_agg(dtype, ', and fewer in ' ORDER BY elements DESC, dtype)
    FROM (
        SELECT process_id, dtype, sum(elements)::BIGINT AS elements
        FROM (SELECT DISTINCT process_id, name, dtype, elements FROM _owners WHERE contains(shape, ','))
        GROUP BY ALL
    )
    GROUP BY process_id
    UNION
    SELECT process_id, 'precision', 'matrix products and convolutions ran in ' || string_agg(DISTINCT dtype, ' and ' ORDER BY dtype)
    FROM ops
    WHERE phase = 'forward' AND regexp_matches(op, '::(add)?mm$|convolution$')
    GROUP BY process_id
    UNION
    SELECT process_id, 'optimizer', class || if(options::JSON ->> 'fused' = 'true', ', fused', ', without fused=True') FROM optimizers
    UNION
    SELECT process_id, 'parameters', format('{}: {:,} of {:,} require gradients', name, trainable_parameters, parameters) FROM models
    UNION
    SELECT process_id, 'batch', format('a DataLoader with batch_size={}, whose first batch was {}', entry ->> 'size', entry -> '$.shapes[0]')
    FROM _listed_facts('batches')
    UNION
    SELECT process_id, 'parallelism', name || ': ' || coalesce(wrapper, 'not under DDP, DataParallel or FSDP') FROM models
    UNION
    SELECT process_id, 'compile', if(is_compiled, 'on: code from Inductor allocated', 'off: no code from Inductor allocated') FROM traits
    UNION
    SELECT process_id, 'allocator', format(
        'expandable_segments is {}; PYTORCH_CUDA_ALLOC_CONF is {}', if(value::JSON ->> 'expandable_segments' = 'true', 'on', 'off'),
        coalesce(nullif(value::JSON ->> 'settings', ''), 'not set')
    )
    FROM _facts
    WHERE key = 'allocator' AND (value::JSON ->> 'expandable_segments') IS NOT NULL
)
SELECT host, rank, process_id, setting, value
FROM found
JOIN (SELECT process_id, host, rank FROM _processes) USING (process_id)
WHERE value IS NOT NULL
    AND _among(process_id, $process_ids)
    AND _one_of(setting, $setting, NULL)
ORDER BY setting, rank, process_id, value
LIMIT $limit
