"""`engine cancel`: stops a live run."""

from argparse import Namespace

from engine.cli.steering import send_message


def cancel(arguments: Namespace) -> int:
    return send_message(arguments, "cancel")
