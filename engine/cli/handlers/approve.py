"""`engine approve`: lets a held task or plan go on."""

from argparse import Namespace

from engine.cli.steering import send_message


def approve(arguments: Namespace) -> int:
    return send_message(arguments, "approve", arguments.task)
