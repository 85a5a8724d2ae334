"""Serves the models' own APIs over HTTP, to programs that hold a token in place of a key.

`server` reads and routes a request, on the connection of `inbound`. `listener` is the server for
one session's program, and `service` the one behind `engine gateway`. `relay` carries the reply
back, and `rewriting` puts real values in the place of its placeholders.
"""
