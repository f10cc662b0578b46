-- What is known from each distinct stack: the user's line, the library's line, and the torch feature that it runs in.
CREATE TABLE _stacks AS
WITH functions AS (
    SELECT
        file,
        function,
        if(bool_and(is_user), '', regexp_extract(replace(file, '\', '/'), '^(?:.*/)?torch/(.+)$', 1)) AS path,  -- within torch
        string_split(function, '.')[-1] AS name,
        regexp_matches(file, '-packages[/\\]') AND NOT regexp_matches(file, '-packages[/\\]torch[/\\]') AS is_package,
        regexp_matches(file, 'transformers[/\\]cache_utils\.py$') OR regexp_matches(function, '(?i)^\w*KVCache\.')
            AS is_kv_cache
    FROM _stack_frames
    GROUP BY file, function
),
-- What each function of torch that appears in a stack means. A function is known by its file and its name
-- together. Before Python 3.11 the name lacks its class.
meanings AS (
    SELECT
        file,
        function,
        CASE
            WHEN path = 'serialization.py' AND name = 'load' THEN 'torch.load'
            WHEN path = 'serialization.py' AND name = 'save' THEN 'torch.save'
            WHEN path = 'nn/parallel/distributed.py' AND name NOT IN ('forward', '_run_ddp_forward') THEN 'ddp'
            WHEN path = 'nn/parallel/scatter_gather.py' AND name IN ('gather', 'scatter') THEN 'data_parallel.' || name
            WHEN path = 'nn/parallel/replicate.py' THEN 'data_parallel.replicate'
            WHEN path IN ('nn/parallel/data_parallel.py', 'nn/parallel/parallel_apply.py') THEN 'data_parallel'
            WHEN name IN ('load_state_dict', 'set_state_dict', 'set_model_state_dict') THEN 'load_state_dict'
            WHEN name IN ('state_dict', 'get_state_dict', 'get_model_state_dict') THEN 'state_dict'
            WHEN path LIKE 'distributed/fsdp/%' OR path LIKE 'distributed/_composable/fsdp/%' THEN
                if(name = 'forward', NULL, 'fsdp')
            WHEN path LIKE 'distributed/tensor/%' THEN 'dtensor'
            WHEN path = 'utils/checkpoint.py' THEN 'checkpoint'
            WHEN path LIKE 'optim/%' OR path LIKE 'distributed/optim/%' THEN 'optimizer'
            WHEN path LIKE 'utils/data/%' THEN 'dataloader'
            WHEN path = 'multiprocessing/reductions.py' AND name = 'rebuild_storage_fd' THEN 'shared_memory.fd'
            WHEN path = 'multiprocessing/reductions.py' AND name = 'rebuild_storage_filename' THEN 'shared_memory.file'
            WHEN path LIKE 'distributed/rpc/%' THEN 'rpc'
            WHEN path = 'nn/modules/module.py' AND name = '_apply' THEN 'module.to'
            WHEN name = '__deepcopy__' THEN 'deepcopy'
        END AS origin,
        CASE
            WHEN path LIKE '%/_fsdp_param.py'
                AND name IN ('alloc_storage', 'init_all_gather_outputs', 'alloc_all_gather_outputs') THEN 'parameter'
            WHEN path LIKE '%/_flat_param.py' AND name = '_alloc_padded_unsharded_flat_param' THEN 'parameter'
            WHEN path LIKE '%/_fsdp_collectives.py' THEN 'communication'
            -- The backward node that is registered here does the reduce-scatter.
            WHEN path LIKE '%/_fsdp_param_group.py' AND name = '_register_post_backward_hook' THEN 'communication'
            WHEN path = 'distributed/fsdp/_runtime_utils.py' AND name = '_get_reduce_scatter_tensors' THEN 'communication'
        END AS category,
        path = 'nn/parallel/distributed.py' AS is_ddp,
        NOT regexp_matches(name, '^_[^_]') AS is_public,
        function LIKE '%<%' OR path LIKE '\_dynamo/%' ESCAPE '\' OR name IN (
            'wrapper', '_wrapper', 'wrapped', 'inner', '_fn', 'decorate_context', '_use_grad', 'maybe_fallback',
            '_wrapped_call_impl', '_call_impl', '__torch_function__', 'handle_torch_function', '_lazy_init'
        ) AS is_wrapper
    FROM functions
    WHERE path <> ''
),
frames AS (
    SELECT *, coalesce(depth < min(if(is_user, depth, NULL)) OVER (PARTITION BY stack_id), true) AS inside_user
    FROM _stack_frames
    LEFT JOIN meanings USING (file, function)
    LEFT JOIN functions USING (file, function)
)
SELECT
    stack_id,
    arg_min_null(file, if(is_user, depth, NULL)) AS file,
    arg_min_null(line, if(is_user, depth, NULL)) AS line,
    arg_min_null(function, if(is_user, depth, NULL)) AS function,
    arg_min_null(file, if(is_user, NULL, depth)) AS innermost_file,
    arg_min_null(line, if(is_user, NULL, depth)) AS innermost_line,
    arg_min_null(function, if(is_user, NULL, depth)) AS innermost_function,
    arg_min_null(file, if(inside_user AND is_package, depth, NULL)) AS library_file,
    arg_min_null(line, if(inside_user AND is_package, depth, NULL)) AS library_line,
    arg_min_null(function, if(inside_user AND is_package, depth, NULL)) AS library_function,
    coalesce(bool_or(is_kv_cache), false) AS in_kv_cache,
    arg_max(function, if(inside_user AND NOT is_wrapper, (is_public, depth), NULL)) AS call,
    arg_min(origin, depth) AS origin,
    list_sort(list_distinct(list(origin))) AS origins,
    arg_min(category, depth) AS category,
    coalesce(bool_or(is_ddp AND depth = 1), false) AS ends_in_ddp
FROM frames
GROUP BY stack_id
