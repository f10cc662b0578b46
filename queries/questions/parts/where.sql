-- The selected devices, whichever process is on them.
AND _place(gpu_id, device) IN (SELECT unnest($places::VARCHAR[]))
