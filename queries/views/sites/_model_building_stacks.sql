-- The stacks in which a model is being built.
CREATE VIEW _model_building_stacks AS
SELECT stack_id FROM _stack_frames
WHERE function LIKE '%from_pretrained' OR (function LIKE '%__init__' AND file LIKE '%torch/nn/modules/%')
