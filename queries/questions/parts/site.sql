-- The selected sites.
{parts/source}
AND _is_op(op, $op)
AND NOT _is_op(op, $exclude_op)
AND _is_in_module(module, module_class, $module)
AND NOT _is_in_module(module, module_class, $exclude_module)
AND list_contains($phase, phase)
AND NOT list_contains($exclude_phase, coalesce(phase, ''))
