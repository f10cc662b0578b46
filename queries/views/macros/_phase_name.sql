CREATE MACRO _phase_name(position) AS ['forward', 'backward', 'optimizer', 'other'][nullif(greatest(position, 0), 0)]
