-- The selected blocks.
{parts/who}
{parts/where}
{parts/site}
AND list_contains($category, category)
AND NOT list_contains($exclude_category, coalesce(category, ''))
