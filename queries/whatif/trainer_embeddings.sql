-- The weights whose state Transformers' Trainer keeps in 32 bits under an 8-bit optimizer.
SELECT o.name
FROM _owners o
JOIN _modules m USING (process_id, module)
WHERE process_id = $process_id AND m.module_class LIKE '%Embedding'
    AND EXISTS (FROM _raw_frames WHERE process_id = $process_id AND file LIKE '%transformers/trainer.py')
