-- Each selected GPU at its peak, with its memory outside tensors.
SELECT * FROM gpu_peaks WHERE _place(gpu_id, NULL) IN (SELECT unnest($places::VARCHAR[]))
