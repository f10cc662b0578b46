-- In place of categories, where they are not worth reading the events for.
SELECT process_id, device, bucket, 'tensors' AS category, allocated_bytes AS bytes FROM levels
