-- Whether a process's list of what was not recorded has one of `keys`.
CREATE MACRO _lacks(missing, keys) AS
coalesce(list_has_any(list_transform(missing, lambda entry: split_part(entry, ':', 1)), keys), false)
