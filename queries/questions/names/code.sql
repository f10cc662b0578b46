-- Whether a file is one of `names`: the end of a path, or a package's folder with a slash after it.
CREATE MACRO _is_file(file, names) AS list_bool_or([
    wanted <> '' AND if(suffix(wanted, '/'), contains('/' || replace(file, '\', '/'), '/' || wanted),
        suffix('/' || replace(file, '\', '/'), '/' || regexp_replace(replace(wanted, '\', '/'), '^\.?/', '')))
    FOR wanted IN names
]);

-- For each stack, its innermost line in some files of a library.
CREATE MACRO _innermost_in(files) AS TABLE
SELECT stack_id, arg_min(file, depth) AS named_file, arg_min(line, depth) AS named_line
FROM _stack_frames
WHERE files IS NOT NULL AND NOT is_user AND _is_file(file, files)
GROUP BY stack_id;

-- The call sites of some files ('' for any of the user's) and a line (0 for any).
-- A line includes what the code that it calls allocates. A whole file of the user's does not, or the main script
-- would match everything.
CREATE MACRO _sites_at(files, wanted_line) AS TABLE
SELECT DISTINCT process_id, site_id
FROM (SELECT process_id, site_id, file AS own_file, unnest(stack) AS frame FROM sites)
WHERE (_is_file(frame.file, files) OR (files = [''] AND frame.is_user))
    AND (frame.line = wanted_line OR (wanted_line = 0 AND (frame.file = own_file OR NOT frame.is_user)));

-- The call sites that have each of `names` on their stack: `torch.load`, `train_step`, `Trainer.fit`, a class or its last word.
-- `function` is the one that was found. A collective also stands for the code of FSDP or DDP that allocates for it.
CREATE MACRO _sites_by_function(names) AS TABLE
WITH asked AS (SELECT name, string_split(name, '.')[-1] AS last FROM (SELECT DISTINCT unnest(names) AS name)),
functions AS (
    SELECT
        name, file, function,
        list_position([ltrim(part, '_') FOR part IN string_split(lower(function), '.')], ltrim(lower(last), '_')) AS own_place,
        coalesce(own_place, if(suffix(_snake_case(regexp_extract(function, '^([A-Z]\w*)\.', 1)), '_' || lower(name)), 1, NULL)) AS place,
        (regexp_matches(file, 'torch[/\\]distributed[/\\]') AND suffix(function, '_' || name))
            OR (name = 'all_reduce' AND regexp_matches(file, 'torch[/\\]nn[/\\]parallel[/\\]distributed\.py$')) AS is_collective,
        if(is_collective, name, array_to_string(string_split(function, '.')[:place], '.')) AS found
    FROM asked, (SELECT DISTINCT file, function FROM _stack_frames)
    WHERE (place IS NOT NULL OR (is_collective AND name IN (SELECT op FROM _raw_collectives)))
        AND (regexp_matches(file, '(^|[/\\])torch[/\\]') OR NOT prefix(name, 'torch.'))
    -- What comes before the dot may be a variable, so it narrows only if it is a class.
    QUALIFY rank() OVER (PARTITION BY name ORDER BY name <> last AND suffix('.' || found, '.' || name) DESC, own_place IS NULL AND NOT is_collective) = 1
)
SELECT name, found AS function, process_id, site_id
FROM (SELECT DISTINCT name, found, stack_id FROM functions JOIN _stack_frames USING (file, function))
JOIN _sites USING (stack_id)
UNION
SELECT name, name, process_id, site_id FROM asked JOIN _sites ON name IN (origin, rtrim(call, '()'));

-- The call sites of each of `names`, which is a marked region, or else a part of the job in _activities.
CREATE MACRO _sites_by_region(names) AS TABLE
WITH asked AS (SELECT name, _region_key(name) AS key FROM (SELECT DISTINCT unnest(names) AS name))
FROM (
    SELECT name, region, process_id, site_id
    FROM asked
    JOIN _sites ON list_contains(list_append(string_split(_region_key(region), '/'), _region_key(region)), key)
    UNION ALL
    SELECT name, NULL, process_id, site_id FROM asked JOIN _activities ON activity = key
)
QUALIFY rank() OVER (PARTITION BY name ORDER BY region IS NULL) = 1;

CREATE MACRO _region_key(name) AS regexp_replace(lower(name), '[ _-]', '', 'g');

-- A function can be used where a region is asked for, as in the peak during `generate`.
CREATE MACRO _sites_during(regions) AS TABLE
SELECT DISTINCT name, process_id, site_id
FROM (
    SELECT name, process_id, site_id, 0 AS precedence FROM _sites_by_region(regions)
    UNION ALL
    SELECT name, process_id, site_id, 1 FROM _sites_by_function(regions)
)
QUALIFY rank() OVER (PARTITION BY name ORDER BY precedence) = 1;

CREATE MACRO _from_function(process, site, names) AS
names IS NULL OR (process, site) IN (SELECT process_id, site_id FROM _sites_by_function(string_split(names::VARCHAR, ',')));

CREATE MACRO _from_region(process, site, names) AS
names IS NULL OR (process, site) IN (SELECT process_id, site_id FROM _sites_during(names::VARCHAR[]));

CREATE MACRO _from_source(process, site, files, wanted_line) AS
files IS NULL OR (process, site) IN (FROM _sites_at(files::VARCHAR[], wanted_line));

-- Whether a dotted path has a name as one of its parts. In a heap scan's it may follow its function: `step(): logits`.
CREATE MACRO _has_name(path, name) AS
name IS NULL OR regexp_matches(path, '(^|[ .])' || regexp_escape(name::VARCHAR) || '($|[ \[]|\.[^ (]*($| ))');
