"""One file per question. Each has `answer(inquiry)`, which runs its SQL and returns the sections."""
