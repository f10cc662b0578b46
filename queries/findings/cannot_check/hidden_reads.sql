-- Compiled code and CUDA graphs read tensors with no op.
SELECT process_id FROM _frames WHERE ends_with(file, 'torch/_inductor/output_code.py')
UNION
SELECT process_id FROM _frames WHERE ends_with(file, 'torch/cuda/graphs.py')
