"""Keeps secrets out of requests, logs and reports.

`masking` finds them in text, by value or by one of the `shapes`, and `references` names their
placeholders. `bodies` masks a whole request, and `cutting` shortens text without splitting a
secret. `restoring` puts values back in a model's tool calls, and `keys` reads the models' keys.
"""
