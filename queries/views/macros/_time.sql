CREATE MACRO _time(ts_ns) AS CASE WHEN ts_ns > 0 THEN ts_ns END
