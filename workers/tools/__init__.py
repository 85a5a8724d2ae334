"""The tools of an in-engine agent."""
