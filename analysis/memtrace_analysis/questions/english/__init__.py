"""English to a Question, with no model: normalise, take out each constraint, then choose the question."""
