-- The freed memory that malloc can keep in a healthy job. What one step's tensors give back, the next step's take again.
CREATE MACRO _usually_kept_by_malloc(peak_tensor_bytes) AS greatest(128 << 20, 2 * peak_tensor_bytes)
