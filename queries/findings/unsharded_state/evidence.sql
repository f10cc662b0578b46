-- Sharded models that hold most of their state unsharded.
SELECT * FROM _unsharded_state ORDER BY held_bytes DESC, rank
