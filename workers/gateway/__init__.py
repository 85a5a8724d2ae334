"""The one route to models: keys, masking, budgets, retries and receipts.

Each folder imports only those below it:

    server/    takes a program's HTTP requests, and hands them to a client
    client/    one session's way to its provider; `client.py` is the one send path
    shared/    what the sessions of a run have in common
    budget/    limits on spending
    secrets/   what must not leave
"""
