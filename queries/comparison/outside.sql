-- What a change can cost or save without moving any tensor's peak.
SELECT
    (SELECT count(*) FROM contexts) AS contexts,
    (SELECT count(*) FROM contexts WHERE stray) AS strays,
    (SELECT sum(context_bytes) FROM gpu_peaks) AS context_bytes,
    (SELECT sum(library_bytes) FROM gpu_peaks) AS library_bytes,
    (SELECT max(pss_bytes) FROM host_memory) AS pss_bytes,
    (SELECT count(*) FROM ooms) AS failures
