-- What can change between two runs without changing the peak of their tensors.
SELECT
    (SELECT count(*) FROM contexts) AS contexts,
    (SELECT count(*) FROM contexts WHERE stray) AS extra_contexts,
    -- Over the whole run, since a context can come after its GPU's peak.
    (SELECT if(count(bytes) = count(*), sum(bytes), NULL) FROM contexts) AS context_bytes,
    (
        SELECT if(count(context_bytes) > 0, coalesce(sum(library_bytes), 0), NULL)
        FROM (
            SELECT max(context_bytes) AS context_bytes, max(library_bytes) AS library_bytes
            FROM _driver_totals
            GROUP BY process_id, ordinal
        )
    ) AS library_bytes,
    (SELECT max(pss_bytes) FROM host_memory) AS pss_bytes,
    (SELECT count(*) FROM ooms) AS ooms
