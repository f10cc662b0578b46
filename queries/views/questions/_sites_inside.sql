-- The sites that have a call on their stack: `torch.load`, `train_step`, `Trainer.fit` or a class's name.
CREATE MACRO _sites_inside(wanted) AS TABLE
SELECT DISTINCT process_id, site_id
FROM (SELECT process_id, site_id, call, origin, unnest(stack) AS frame FROM sites)
WHERE wanted IN (origin, rtrim(call, '()'))
    OR (
        list_contains(string_split(lower(frame.function), '.'), lower(string_split(wanted, '.')[-1]))
        AND NOT (prefix(wanted, 'torch.') AND NOT regexp_matches(frame.file, '(^|[/\\])torch[/\\]'))
    );
