-- The GPU, host or device that best shows a finding about some ranks and a device: the fullest of those that match.
SELECT place
FROM _page_members
JOIN _page_places USING (place)
WHERE (len($ranks::INTEGER[]) = 0 OR list_contains($ranks::INTEGER[], rank))
    AND if($on_host, kind = 'host', kind <> 'host' AND coalesce(device = $device::VARCHAR, own OR kind = 'cpu'))
ORDER BY kind <> 'gpu', peak_bytes DESC NULLS LAST, number
LIMIT 1
