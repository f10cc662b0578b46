"""English to a Question, by a table of phrases and with no model."""
