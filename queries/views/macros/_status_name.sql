-- An exit code, or minus a signal, in words.
CREATE MACRO _status_name(status) AS CASE
    WHEN status >= 0 THEN 'exit code ' || status
    ELSE 'signal ' || coalesce(
        MAP {1: 'SIGHUP', 2: 'SIGINT', 4: 'SIGILL', 6: 'SIGABRT', 7: 'SIGBUS', 8: 'SIGFPE', 9: 'SIGKILL',
             11: 'SIGSEGV', 15: 'SIGTERM'}[-status::BIGINT],
        (-status::BIGINT)::VARCHAR
    )
END
