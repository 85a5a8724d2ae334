"""The ways to run a session."""
