CREATE MACRO _replay_limits() AS {
    'events': 80000,  -- beyond the steps that must be replayed; this many take a fifth of a second
    'first_steps': 3,  -- the optimizer's state and DDP's buckets appear in these
    'alike': 2,  -- the second of two like steps starts from the cache that the first left
    'reach': 60000  -- a longer step than twice this is replayed only so far around its notable events
}
