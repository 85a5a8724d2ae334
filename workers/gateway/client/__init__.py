"""One session's way to its provider. Start at `client`, which is the one send path.

A `delivery` is one request over all its sends, and `upstream` makes each send. After a failure,
`recovery` decides what to do, with the schedule of `retries`; `fallbacks` turns to another model.
Under `gateway.compress` the `compressor` applies `shortening` while a request is written.
"""
