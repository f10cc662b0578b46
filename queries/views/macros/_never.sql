-- Later than any time or seq.
CREATE MACRO _never() AS 9223372036854775807::BIGINT
