-- The fullest sample of each host in each bucket. Bucket -1 is the last sample before the range.
SELECT
    place,
    if(ts_ns < f.from_ns, -1, (ts_ns - f.from_ns) // width_ns) AS bucket,
    greatest(f.from_ns, arg_min(ts_ns, if(ts_ns < f.from_ns, (-ts_ns, 0), (-bytes, ts_ns)))) AS position,
    NULL::INTEGER AS leader,
    NULL::BIGINT AS seq
FROM _host_totals t
JOIN _page_places p ON p.kind = 'host' AND p.host IS NOT DISTINCT FROM t.host
JOIN ranges f USING (place)
WHERE ts_ns <= f.to_ns
GROUP BY place, bucket, f.from_ns
ORDER BY place, bucket
