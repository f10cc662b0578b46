-- The words of a name, and each run of them that ends or begins it.
CREATE MACRO _snake_case(name) AS
lower(regexp_replace(regexp_replace(name, '([A-Z])([A-Z][a-z])', '\1_\2', 'g'), '([a-z\d])([A-Z])', '\1_\2', 'g'));
CREATE MACRO _last_words(words) AS
[array_to_string(string_split(words, '_')[n:], '_') FOR n IN generate_series(1, len(string_split(words, '_')))];
CREATE MACRO _first_words(words) AS
[array_to_string(string_split(words, '_')[:n], '_') FOR n IN generate_series(1, len(string_split(words, '_')))];
