-- For each process and model: the last of its layers to run a matrix product or a convolution, and when it first did.
-- `width` is that of a linear layer's output. `skipped_head` is a language model's head that never ran, as when the
-- loss multiplies by its weight in chunks.
CREATE TABLE _output_layers AS
WITH products AS (
    SELECT process_id, model, module, min(site_id) AS site_id, bool_and(op = 'aten::linear') AS is_linear
    FROM _sites
    JOIN (SELECT process_id, module, model FROM _modules) USING (process_id, module)
    WHERE phase = 'forward' AND regexp_matches(op, '^aten::(linear$|conv)')
    GROUP BY process_id, model, module
    QUALIFY row_number() OVER (PARTITION BY process_id, model ORDER BY min(site_id) DESC) = 1
),
widths AS (
    SELECT process_id, module, max(try_cast(regexp_extract(shape, '(\d+)\]$', 1) AS BIGINT)) AS width
    FROM (SELECT process_id, site_id, shape FROM _raw_forms WHERE op NOT LIKE '%copy%')  -- autocast copies the weight
    JOIN _sites USING (process_id, site_id)
    SEMI JOIN products USING (process_id, module)
    WHERE phase = 'forward' AND op = 'aten::linear'
    GROUP BY ALL
),
heads AS (SELECT process_id, model, min(module) AS head FROM _modules WHERE suffix(module, 'lm_head') GROUP BY ALL)
SELECT
    process_id, model, module, site_id, if(prefix(module, head), NULL, head) AS skipped_head,
    if(is_linear AND skipped_head IS NULL, width, NULL) AS width
FROM products
LEFT JOIN widths USING (process_id, module)
LEFT JOIN heads USING (process_id, model)
