CREATE MACRO _is_layer(name) AS regexp_full_match(name, 'layer (\d+|-1|\*)');

-- A word as a regular expression over _module_names. Some parts of a model have several usual names.
CREATE MACRO _spellings(word) AS '(?:' || CASE
    WHEN word IN ('attention', 'attn') THEN 'attention|attn'
    WHEN word IN ('selfattention', 'selfattn') THEN 'self(attention|attn)|attn1'
    WHEN word IN ('crossattention', 'crossattn') THEN '(cross|encoder)(attention|attn)|attn2'
    WHEN word = 'self' THEN 'self|attention|attn'  -- a model with one kind of attention does not say which
    WHEN word IN ('mlp', 'ffn', 'feedforward') THEN 'mlp|ffn|feedforward'
    WHEN word IN ('embed', 'embedding', 'embeddings') THEN 'emb(ed(ding)?)?s?'
    WHEN word IN ('layernorm', 'rmsnorm') THEN 'layernorm|rmsnorm'
    WHEN word IN ('vae', 'autoencoder') THEN 'vae|autoencoder'
    WHEN word IN ('lora', 'adapter') THEN 'lora|adapter'
    WHEN word = 'reference' THEN 'ref|reference'
    WHEN word = 'policy' THEN 'policy|model'  -- as TRL calls the model that it trains
    WHEN word IN ('rope', 'rotary') THEN 'rope|rotary(emb(edding)?)?'
    WHEN word = 'middle' THEN 'mid|middle'
    ELSE regexp_escape(word)
END || ')';

-- The modules that are, or lie inside, what each of `words` names. One can be several joined by underscores.
CREATE MACRO _modules_called(words) AS TABLE
WITH asked AS (
    SELECT
        word,
        _spellings(lower(replace(word, '_', ''))) || '|'
            || array_to_string([_spellings(part) FOR part IN string_split(lower(word), '_')], '') AS spelt
    FROM (SELECT DISTINCT unnest(words) AS word)
),
fits AS (FROM asked JOIN (SELECT DISTINCT name FROM _module_names) ON regexp_full_match(name, spelt))
SELECT word, module, module_class, bool_or(is_model) AS is_model
FROM (FROM fits JOIN _module_names USING (name) QUALIFY rank() OVER (PARTITION BY word ORDER BY precedence) = 1)
GROUP BY ALL;

-- The modules at or inside each of `paths`, in the first of its readings that selects any. A path is a run of parts,
-- such as 3.mlp or h.*.attn, which may follow the model's variable. Or it is `layer N`, which is the first number in a
-- module's path; `layer -1` is the last, and `layer *` is every one.
CREATE MACRO _modules_at(paths) AS TABLE
WITH asked AS (
    SELECT word, replace(regexp_escape(regexp_replace(lower(word), '\[(\d+|\*)\]', '.\1', 'g')), '\*', '[^.]*') AS path
    FROM (SELECT DISTINCT unnest(paths) AS word)
),
modules AS (
    SELECT DISTINCT
        module, module_class, layer_number, layer_number = max(layer_number) OVER (PARTITION BY trunk) AS is_last,
        lower(regexp_replace(module, '\[(\d+)\]', '.\1', 'g')) AS own_path, lower(called) AS called
    FROM _modules
    LEFT JOIN _named_models USING (model)
)
SELECT
    word, module, module_class,
    CASE
        WHEN word = 'layer *' THEN if(layer_number IS NOT NULL, 1, NULL)
        WHEN word = 'layer -1' THEN if(is_last, 1, NULL)
        WHEN _is_layer(word) THEN if(regexp_extract(module, '(?:^|\.)(?:layer|block)?(\d+)(?:\.|$)', 1) = word[7:], 1, NULL)
        WHEN regexp_matches(own_path, '^' || path || '(\.|$)') THEN 1
        WHEN regexp_matches(concat_ws('.', called, own_path), '(^|\.)' || path || '(\.|$)') THEN 2
        WHEN regexp_matches(own_path, '(^|\.)' || regexp_replace(path, '^model\\\.', '') || '(\.|$)') THEN 3
    END AS reading
FROM asked, modules
QUALIFY reading = min(reading) OVER (PARTITION BY word);

-- The modules that each of `names` selects. Several words are one name if they can be, as `time embedding` is.
-- Otherwise they must all fit, as in `unet attention`.
CREATE MACRO _modules_by_name(names) AS TABLE
WITH readings AS (
    SELECT DISTINCT name, unnest(if(_is_layer(name), [[name]], [[replace(text, ' ', '_')], string_split(text, ' ')])) AS words
    FROM (SELECT name, regexp_replace(name, '^(torch\.)?nn\.', '') AS text FROM (SELECT unnest(names) AS name))
),
parts AS (SELECT DISTINCT *, regexp_full_match(word, '[\pL_][\pL\pN_]*') AS is_word FROM (SELECT *, unnest(words) AS word FROM readings)),
found AS (
    FROM _modules_called((SELECT list(word) FROM parts WHERE is_word))
    UNION ALL
    SELECT word, module, module_class, false FROM _modules_at((SELECT list(word) FROM parts WHERE NOT is_word))
)
SELECT name, module, module_class, bool_and(is_model) AS is_model
FROM parts
JOIN found USING (word)
GROUP BY name, words, module, module_class
HAVING count(DISTINCT word) = len(list_distinct(words))
QUALIFY len(words) = min(len(words)) OVER (PARTITION BY name);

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
