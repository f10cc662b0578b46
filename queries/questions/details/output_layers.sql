-- The layers that produce logits, widest first.
SELECT DISTINCT module, skipped_head, width
FROM _output_layers
WHERE coalesce(skipped_head, width::VARCHAR) IS NOT NULL
ORDER BY width DESC NULLS FIRST, skipped_head, module
