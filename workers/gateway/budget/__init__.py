"""Limits on cost and tokens.

`ledger` reserves before each send and settles after it, by the arithmetic of `account`. `gauge` and
`counting` size a request's input, `caps` chooses its output cap, and `session` joins them for one
session.
"""
