-- The rows of `found` that the summaries do not have already.
FROM found
ANTI JOIN (SELECT file_id, seq FROM _summary_frees SEMI JOIN found USING (file_id)) USING (file_id, seq)
