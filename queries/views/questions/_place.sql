-- One name for where memory is: a physical GPU's id as text, or `cpu` or `pinned`.
CREATE MACRO _place(gpu_id, device) AS coalesce(gpu_id::VARCHAR, device);
