CREATE MACRO _is_model_state(category) AS category IN ('parameter', 'buffer', 'gradient', 'optimizer_state');

-- A module's own dicts and an optimizer's state do not count as collections that the user's code fills.
CREATE MACRO _collection(kind, category) AS if(kind = 'modules' OR (kind, category) = ('dict', 'optimizer_state'), NULL, kind);

-- The name under which a path's memory is added up: the collection that it goes through, or for a model's own state
-- the variable that it starts from.
CREATE MACRO _keeper_name(path, container, container_kind, category) AS CASE
    WHEN _collection(container_kind, category) IS NOT NULL THEN container
    WHEN _is_model_state(category) THEN regexp_extract(path, '^(.*?\(\): )?[^.\[]*')
    ELSE regexp_replace(path, '\.grad_fn.*', '')
END;

-- One row per heap scan, device and such name, described by its largest path.
CREATE TABLE _keeper_totals AS
WITH named AS (
    SELECT
        *,
        _keeper_name(path, container, container_kind, category) AS name,
        sum(bytes) OVER (PARTITION BY process_id, census_id, device, path, via) AS path_bytes
    FROM keepers
    WHERE path IS NOT NULL
)
SELECT
    process_id, rank, device, census_id, ts_ns, step, reason, name,
    sum(bytes)::BIGINT AS bytes,
    sum(blocks)::BIGINT AS blocks,
    list(DISTINCT site_id) AS site_ids,
    arg_max({
        'name': name, 'path': path, 'via': via, 'kind': _collection(container_kind, category),
        'entries': container_length, 'limit': container_limit, 'others': other_keepers,
        'is_model_state': _is_model_state(category), 'is_users': named_by_user
    }, (path_bytes, path)) AS main,
    struct_insert(
        main,
        scan_ns := ts_ns,
        bytes := sum(bytes)::BIGINT,
        blocks := coalesce(sum(blocks) FILTER (via = 'view'), sum(blocks))::BIGINT,
        shown_share := sum(shown_bytes) FILTER (via = 'view') / sum(bytes) FILTER (via = 'view'),
        read_share := sum(read_bytes) / sum(bytes),
        has_graph := bool_or(has_graph OR via = 'graph'),
        on_ctx := bool_or(on_ctx)
    ) AS keeper
FROM named
GROUP BY process_id, rank, device, census_id, ts_ns, step, reason, name
