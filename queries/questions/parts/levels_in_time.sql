-- Levels in short intervals of time.
FROM timeline
