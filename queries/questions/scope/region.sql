-- A row if any site belongs to the region.
SELECT 1 AS found FROM _sites_during($region) LIMIT 1
