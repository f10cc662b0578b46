-- Only a step shows which of the loaded tensors have become the model's or the optimizer's.
SELECT process_id
FROM _run_lengths
SEMI JOIN (FROM _sites WHERE list_contains(origins, 'torch.load')) USING (process_id)
WHERE coalesce(steps, 0) < 2
