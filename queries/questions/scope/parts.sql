-- The main parts of the models.
SELECT DISTINCT part FROM _modules ORDER BY NOT contains(part, '*'), part
