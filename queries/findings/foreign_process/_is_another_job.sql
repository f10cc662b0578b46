-- Whether what other processes hold of a GPU is more than a desktop's usual share.
CREATE MACRO _is_another_job(held_bytes, gpu_bytes) AS
    held_bytes >= least(_foreign_limits().desktop_bytes, _foreign_limits().desktop_share * gpu_bytes)
