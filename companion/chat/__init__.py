"""One turn: state, planner, prompt and gate."""
