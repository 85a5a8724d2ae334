"""Wire formats. They are pure: messages to bytes, and bytes to replies.

Each API has one module, which fills in a `format.Wire`: a `composer` that writes requests, a reader
(see `base`) for replies, and a `passthrough` for programs that speak the API themselves. `registry`
lists them.
"""
