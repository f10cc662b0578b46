-- Whether an op makes a longer copy of its inputs.
CREATE MACRO _concatenates(op) AS
coalesce(regexp_matches(op, '^aten::(cat|concat|concatenate|[hvd]?stack|row_stack|column_stack|pad|resize_)$'), false)
