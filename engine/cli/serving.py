"""`engine gateway`: its flags. The parser imports this module, so the work is in another."""

import argparse
from pathlib import Path

DEFAULT_PORT = 8787


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "policy", type=Path, metavar="FILE", help="the policy, which is read again when it changes"
    )
    parser.add_argument(
        "--port", type=_port, default=DEFAULT_PORT, metavar="N",
        help=f"on 127.0.0.1 ({DEFAULT_PORT}); 0 takes a free one",
    )  # fmt: skip
    parser.add_argument(
        "--receipts", type=Path, default=Path("receipts.jsonl"), metavar="FILE",
        help="where a line is added for each request (receipts.jsonl)",
    )  # fmt: skip
    parser.add_argument(
        "--show-provider-errors",
        action="store_true",
        help="tell callers the end of a hosted provider's error body, which can echo a prompt",
    )


def serve(arguments: argparse.Namespace) -> int:
    import trio

    from engine.cli.gateway import run_gateway

    return trio.run(run_gateway, arguments)


def _port(text: str) -> int:
    if not text.isascii() or not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"expected a port from 0 to 65535, not {text!r}")
    return int(text)
