"""Running the commands as a user does, but in this process."""

import json
from importlib import import_module

from click.testing import CliRunner


def run(program, *arguments, code=0):
    main = import_module(f"sdk.commands.{program.replace('-', '_')}").main
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def report(program, *arguments, code=0):
    return json.loads(run(program, *arguments, "--json", code=code).stdout)


def contents(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}
