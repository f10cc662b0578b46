-- Event columns are never null. They hold -1 for what is unknown.
CREATE MACRO _known(value) AS nullif(value, -1)
