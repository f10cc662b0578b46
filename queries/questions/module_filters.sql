CREATE MACRO _is_layer(name) AS regexp_full_match(name, 'layer (\d+|-1|\*)');

-- A word as a regular expression over names without underscores. Some parts of a model have several usual names.
CREATE MACRO _spellings(word) AS CASE
    WHEN word IN ('attention', 'attn') THEN 'attention|attn'
    WHEN word IN ('mlp', 'ffn', 'feedforward') THEN 'mlp|ffn|feedforward'
    WHEN word IN ('embed', 'embedding') THEN 'embed(ding)?s?'
    WHEN word IN ('layernorm', 'rmsnorm') THEN 'layernorm|rmsnorm'
    ELSE regexp_escape(word)
END;

-- The modules that are, or lie inside, what a word names: a part of the path, or a class.
-- A name says what a thing is with its last word. So post_attention_layernorm is no attention, and a word counts in
-- the middle of a name only where no name ends with it. The whole model's name comes last: an AutoEncoder has an
-- encoder.
CREATE MACRO _modules_called(words) AS TABLE
WITH modules AS (
    SELECT *, count(*) OVER (PARTITION BY model) AS in_model
    FROM (SELECT DISTINCT module, module_class, classes, model FROM _modules)
),
names AS (
    SELECT
        module, module_class, lower(replace(name, '_', '')) AS name,
        count(*) OVER (PARTITION BY model, name) >= in_model - 1 AS is_whole
    FROM (SELECT *, unnest(list_distinct(string_split(module, '.') || [module_class] || classes)) AS name FROM modules)
),
fits AS (
    SELECT word, module, module_class, is_whole, regexp_matches(name, '(' || spelt || ')(\d+d?)?$') AS ends
    FROM (SELECT word, _spellings(lower(replace(word, '_', ''))) AS spelt FROM (SELECT DISTINCT unnest(words) AS word))
    JOIN names ON regexp_matches(name, spelt) AND (length(word) > 2 OR regexp_full_match(name, spelt))
)
SELECT DISTINCT word, module, module_class
FROM fits
QUALIFY rank() OVER (PARTITION BY word ORDER BY is_whole, ends DESC) = 1;

-- The modules that each of `names` selects. A name is one of:
--   a run of the path's parts, such as 3.mlp or h.*.attn
--   a word, such as attention or nn.Linear
--   several words, which must all fit, such as `decoder attention`
--   `layer N`, which is the first number in the path. `layer -1` is the last, and `layer *` is every one.
CREATE MACRO _modules_by_name(names) AS TABLE
WITH asked AS (
    SELECT name, regexp_replace(name, '^(torch\.)?nn\.', '') AS text FROM (SELECT DISTINCT unnest(names) AS name)
),
kinds AS (
    SELECT
        *,
        _is_layer(text) AS is_layer,
        NOT is_layer AND regexp_full_match(text, '[\pL_][\pL\pN_ ]*') AS is_words
    FROM asked
),
readings AS (
    SELECT name, unnest([string_split(text, ' '), [replace(text, ' ', '')]]) AS words FROM kinds WHERE is_words
)
SELECT name, module, module_class
FROM (SELECT DISTINCT name, words, unnest(words) AS word FROM readings)
JOIN _modules_called((SELECT flatten(list(words)) FROM readings)) USING (word)
GROUP BY name, words, module, module_class
HAVING count(*) = len(list_distinct(words))
UNION
SELECT name, module, module_class
FROM kinds
JOIN (
    SELECT DISTINCT module, module_class, layer_number, layer_number = max(layer_number) OVER (PARTITION BY trunk) AS is_last
    FROM _modules
) ON NOT is_words AND CASE
    WHEN text = 'layer *' THEN layer_number IS NOT NULL
    WHEN text = 'layer -1' THEN is_last
    WHEN is_layer THEN regexp_extract(module, '(?:^|\.)(?:layer|block)?(\d+)(?:\.|$)', 1) = text[7:]
    ELSE regexp_matches(
        regexp_replace(lower(module), '\[(\d+)\]', '.\1', 'g'),
        '(^|\.)'
            || replace(regexp_escape(regexp_replace(regexp_replace(lower(text), '\[(\d+)\]', '.\1', 'g'), '^model\.', '')), '\*', '[^.]*')
            || '(\.|$)'
    )
END;

-- The modules that any of `names` selects. `layer N` narrows the other names.
CREATE MACRO _modules_named(names) AS TABLE
SELECT process_id, module
FROM _modules m
SEMI JOIN (
    SELECT module, module_class
    FROM _modules_by_name(names)
    GROUP BY ALL
    HAVING count(DISTINCT _is_layer(name))
        = len(list_distinct([_is_layer(one) FOR one IN names]))
) n ON m.module = n.module AND m.module_class IS NOT DISTINCT FROM n.module_class;

CREATE MACRO _from_module(process, path, names) AS
names IS NULL OR (process, coalesce(path, '')) IN (FROM _modules_named(names::VARCHAR[]));

CREATE MACRO _not_from_module(process, path, names) AS names IS NULL OR NOT _from_module(process, path, names);
