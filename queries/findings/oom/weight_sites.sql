-- The sites of one process at which weights are built, loaded, moved or copied, outside any pass through the model.
SELECT
    site_id,
    CASE
        WHEN list_contains(origins, 'module.to') THEN 'moved'
        WHEN stack_id IN (FROM _model_building_stacks) THEN 'built'
        WHEN list_contains(origins, 'torch.load') THEN 'loaded'
        WHEN list_has_any(origins, ['state_dict', 'torch.save', 'deepcopy']) THEN 'copied'
    END AS work
FROM _sites
WHERE process_id = $process_id AND phase = 'other' AND work IS NOT NULL
