-- Levels in each step.
FROM steps
