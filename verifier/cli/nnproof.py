"""The nnproof command, which holds the subcommands."""

import importlib
import pkgutil
from typing import NoReturn

from checker.command import Parser, launch
from checker.version import VERSION
from verifier.cli import commands


def main() -> NoReturn:
    launch("nnproof", run)


def run(arguments: list[str]) -> int:
    parser = Parser(
        prog="nnproof",
        description="Prove properties of neural networks. To check a certificate, see check-proof.",
        version=VERSION,  # alone, as the VNN-LIB standard has it
    )
    parser.add_argument("--name", action="version", version="nnproof", help="show the verifier's name and exit")
    subcommands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for _, name, _ in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f"{commands.__name__}.{name}")
        subparser = subcommands.add_parser(name, help=module.HELP, description=module.DESCRIPTION, epilog=module.EPILOG)
        module.add_arguments(subparser)
        subparser.set_defaults(run=module.run)
    args = parser.parse_args(arguments)
    return args.run(args)


if __name__ == "__main__":
    main()
