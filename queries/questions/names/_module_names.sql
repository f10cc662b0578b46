-- Every word or run of words that names each module or one around it, in lower case and without underscores.
--
-- A name says what a thing is with its last words: self_attn is an attention, and post_attention_layernorm is not.
-- precedence is, with the best first:
--   0  the variable of one of several models: unet, and ref for ref_model
--   1  the end of an attribute's or a class's name: attn for attn1, lora for lora_A, block for ResnetBlock2D
--   2  the variable of the only model, or the start of a model's class: llama for LlamaForCausalLM
--   3  as 1, without a plural or a generic noun: decoder for LlamaDecoderLayer, down for down_blocks
--   4  the end of a model's class, since an AutoEncoder also has an encoder
CREATE TABLE _module_names AS
WITH modules AS (SELECT DISTINCT module, module_class, classes, model FROM _modules),
roots AS (SELECT *, count(*) OVER () > 1 AS is_one_of_several FROM _named_models),
labels AS (
    SELECT module, module_class, model, label, if(label = class, 'class', 'part') AS kind
    FROM (SELECT *, unnest(string_split(module, '.') || [module_class] || classes) AS label FROM modules)
    LEFT JOIN roots USING (model)
    UNION
    SELECT module, module_class, model, called, if(is_one_of_several, 'variable', 'only variable')
    FROM modules
    JOIN roots USING (model)
    WHERE called <> class
),
split AS (
    SELECT
        label, kind,
        _snake_case(regexp_replace(label, '\d[Dd]([A-Z].*)?$|_[A-Z]$', '')) AS words,
        regexp_replace(words, '_?\d+$', '') AS unnumbered,
        regexp_replace(unnumbered, '\d*_(layer|block|model|module|net)s?$|s$', '') AS stem
    FROM (SELECT DISTINCT label, kind FROM labels)
),
spellings AS (
    SELECT label, kind, unnest([lower(label), words, stem]) AS name, if(kind = 'variable', 0, 2) AS precedence
    FROM split WHERE suffix(kind, 'variable')
    UNION ALL
    SELECT label, kind, unnest([lower(label)] || _last_words(words) || _last_words(unnumbered)), if(kind IN ('part', 'variable'), 1, 4)
    FROM split
    UNION ALL
    SELECT label, kind, unnest(_first_words(words) || _first_words(regexp_replace(words, '\d+', '', 'g'))), 2
    FROM split WHERE kind = 'class'
    UNION ALL
    SELECT label, kind, unnest(_last_words(stem) || _last_words(rtrim(unnumbered, 's'))), 3 FROM split WHERE kind = 'part'
)
SELECT module, module_class, model, replace(name, '_', '') AS name, min(precedence) AS precedence, kind <> 'part' AS is_model
FROM labels
JOIN spellings USING (label, kind)
WHERE length(name) > 2 OR name = lower(label)
GROUP BY ALL
