"""`engine reject`: turns down a held task or plan."""

from argparse import Namespace

from engine.cli.steering import send_message


def reject(arguments: Namespace) -> int:
    return send_message(arguments, "reject", arguments.task, arguments.text)
