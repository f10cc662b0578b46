-- What one token of one sequence adds to Transformers' cache, whose tensors are [batch, heads, tokens, head size].
-- Each layer allocates its keys on one line and its values on another.
SELECT sum(bytes)::BIGINT AS bytes, count(DISTINCT module) AS layers
FROM (
    SELECT module, library_line, max(sizes[2] * sizes[4] * _item_bytes(dtype)) AS bytes
    FROM (SELECT *, shape::BIGINT[] AS sizes FROM _block_shapes WHERE regexp_full_match(shape, '\[\d+(, \d+){3}\]'))
    JOIN _sites USING (process_id, site_id)
    JOIN (SELECT process_id, device, gpu_id FROM _devices) USING (process_id, device)
    WHERE category = 'kv_cache' AND module IS NOT NULL AND suffix(library_file, 'cache_utils.py') AND _selected_site()
    GROUP BY ALL
)
