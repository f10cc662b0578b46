-- How long a call was under way. A process can outlive its call's timeout by a minute, which is no part of the wait.
CREATE MACRO _waited_ns(start_ns, end_ns, outcome, last_seen_ns) AS
    if(outcome = 'failed', end_ns, last_seen_ns) - start_ns
