CREATE MACRO _phase_name(ordinal) AS ['forward', 'backward', 'optimizer', 'other'][nullif(greatest(ordinal, 0), 0)]
