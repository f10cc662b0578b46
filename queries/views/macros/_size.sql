CREATE MACRO _size(bytes) AS format_bytes(bytes::BIGINT)
