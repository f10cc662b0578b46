-- Each query in this directory gives the processes whose part of the trace cannot rule out some kind of fault.
SELECT process_id FROM _run_lengths WHERE NOT sufficient
