-- An event's kind, by its name in schema.Kind. Any other name is an error.
CREATE MACRO _kind(name) AS struct_extract({
    'alloc': 0, 'free': 1, 'free_deferred': 2, 'free_completed': 3, 'label': 4,
    'segment_alloc': 5, 'segment_free': 6, 'segment_map': 7, 'segment_unmap': 8,
    'checkpoint': 16, 'live_block': 17, 'live_deferred': 18, 'live_segment': 19, 'live_mapping': 20
}, name)::TINYINT;
CREATE MACRO _has_totals(kind) AS kind <= _kind('checkpoint');
CREATE MACRO _is_about_block(kind) AS kind <= _kind('label')
    OR kind BETWEEN _kind('live_block') AND _kind('live_deferred');
CREATE MACRO _is_segment_change(kind) AS kind BETWEEN _kind('segment_alloc') AND _kind('segment_unmap');
CREATE MACRO _is_mapping(kind) AS kind IN (_kind('segment_map'), _kind('segment_unmap'), _kind('live_mapping'));

-- After a free, a block no longer counts as allocated. After a release, its memory can be reused. The two are
-- separate events only if the free is deferred, because another stream still uses the block.
CREATE MACRO _is_free(kind) AS kind BETWEEN _kind('free') AND _kind('free_deferred');
CREATE MACRO _is_release(kind) AS kind = _kind('free') OR kind = _kind('free_completed');
CREATE MACRO _is_after_free(kind) AS kind IN (_kind('free_completed'), _kind('live_deferred'));

CREATE MACRO _freed_in(number) AS CASE number WHEN 1 THEN 'backward' WHEN 2 THEN 'gc' END;

-- A block's label, numbered as in schema.CATEGORIES, or else the category that its call site implies. The recorder
-- labels anything temporary that does not outlive its forward pass, so a more specific implied category replaces that.
CREATE MACRO _category(label, implied) AS
CASE label
    WHEN 1 THEN 'parameter' WHEN 2 THEN 'gradient' WHEN 3 THEN 'optimizer_state'
    WHEN 4 THEN if(implied = 'kv_cache', implied, 'buffer') WHEN 5 THEN if(implied = 'kv_cache', implied, 'activation')
    WHEN 6 THEN 'communication' WHEN 7 THEN 'workspace'
    WHEN 8 THEN if(implied IN ('parameter', 'communication', 'kv_cache'), implied, 'temporary')
    ELSE coalesce(implied, 'unknown')
END;

-- One number for a call site, which is quicker to join on than two.
CREATE MACRO _site_key(process_id, site_id) AS process_id::BIGINT * 4294967296 + site_id;

CREATE MACRO _item_bytes(dtype) AS greatest(coalesce(try_cast(regexp_extract(dtype, '\d+') AS INTEGER) // 8, 1), 1);

CREATE MACRO _device_name(ordinal) AS
CASE ordinal WHEN -1 THEN 'cpu' WHEN -2 THEN 'pinned' ELSE 'cuda:' || ordinal END;

-- Event columns are never null. They hold -1 for what is unknown.
CREATE MACRO _known(value) AS nullif(value, -1);

-- Whether a process's list of what was not recorded has one of `keys`.
CREATE MACRO _not_recorded(missing, keys) AS
coalesce(list_has_any(list_transform(missing, lambda entry: split_part(entry, ':', 1)), keys), false);

-- Later than any time or seq.
CREATE MACRO _never() AS 9223372036854775807::BIGINT;

-- A key for arg_max, which picks the earliest of the highest rows.
CREATE MACRO _highest_first(bytes, seq) AS bytes::HUGEINT * _never() - seq;

CREATE MACRO _phase_name(ordinal) AS ['forward', 'backward', 'optimizer', 'other'][nullif(greatest(ordinal, 0), 0)];

-- An exit code, or minus a signal, in words.
CREATE MACRO _status_name(status) AS CASE
    WHEN status >= 0 THEN 'exit code ' || status
    ELSE 'signal ' || coalesce(
        MAP {1: 'SIGHUP', 2: 'SIGINT', 4: 'SIGILL', 6: 'SIGABRT', 7: 'SIGBUS', 8: 'SIGFPE', 9: 'SIGKILL',
             11: 'SIGSEGV', 15: 'SIGTERM'}[-status::BIGINT],
        (-status::BIGINT)::VARCHAR
    )
END;

-- An imported file may have no clock. Its times are then not positive.
CREATE MACRO _time(ts_ns) AS CASE WHEN ts_ns > 0 THEN ts_ns END;
