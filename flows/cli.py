"""The `featurestore` command."""

import sys
from typing import Annotated

import typer

import featurestore
from featurestore.errors import FeatureStoreError
from featurestore.process import own_process, print_any_name
from flows import terminal
from flows.commands.calls import calls
from flows.commands.compare import compare
from flows.commands.experiment import audit, train
from flows.commands.export import export
from flows.commands.options import StrictCommand
from flows.commands.plot import plot
from flows.commands.predict import predict
from flows.commands.start import demo, init, serve
from flows.commands.store import build, clean, ls, verify

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo,
    init,
    build,
    ls,
    plot,
    calls,
    compare,
    export,
    audit,
    train,
    predict,
    serve,
    verify,
    clean,
):
    app.command(cls=StrictCommand)(command)


def _version(asked: bool) -> None:
    if asked:
        terminal.say(f"featurestore {featurestore.__version__}")
        raise typer.Exit


@app.callback()
def _featurestore(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, help="Print the version.")
    ] = False,
) -> None:
    """Cache spectrograms and scalograms of vocalisations, and train models from the cache.

    This is a research tool, not a diagnostic one.

    Example: featurestore init recordings; featurestore build
    """


def main() -> None:
    own_process()
    print_any_name()
    # Typer would otherwise work out every command's options, to run only one.
    commands = app.registered_commands
    named = [own for own in commands if own.callback and own.callback.__name__ in sys.argv[1:2]]
    app.registered_commands = named or commands
    try:
        app()
    except FeatureStoreError as error:
        terminal.note(error)
        sys.exit(1)
    except OSError as error:
        terminal.note(f"{error.filename}: {error.strerror}." if error.filename else error)
        sys.exit(1)
