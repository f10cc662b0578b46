CREATE MACRO _ending_limits() AS {
    'peer_ns': 5e9,  -- a process that raises this soon after a collective failed has lost its peer
    'watchdog_ns': 600e9,  -- after a timeout NCCL's watchdog waits a minute for the ranks' dumps, and can itself hang
    'child_ns': 10e9  -- a parent that fails this soon after its child passes that failure on
}
