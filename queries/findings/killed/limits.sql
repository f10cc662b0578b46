CREATE MACRO _ending_limits() AS {
    'peer_ns': 5e9,  -- a process that raises this soon after a collective failed has lost its peer
    'child_ns': 10e9  -- a parent that fails this soon after its child passes that failure on
}
