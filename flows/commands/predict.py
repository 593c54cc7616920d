"""`featurestore predict`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flows import terminal
from flows.commands import options

if TYPE_CHECKING:
    from models.runs.prediction import Scored


def predict(
    run_dir: Annotated[Path, typer.Argument(help="The folder that train wrote.")],
    audio: Annotated[list[str], typer.Argument(help="Audio files, or folders of them.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a CSV with a row a segment.")
    ] = None,
    submission: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write one line of 0 and 1, in file-name order."),
    ] = None,
    embeddings: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the embeddings to a new Zarr folder.")
    ] = None,
    channel: Annotated[
        str | None, typer.Option(metavar="N", help="A number from 0, or mean. Default: the run's.")
    ] = None,
    true_rate: Annotated[
        float | None,
        typer.Option(metavar="HZ", min=1, help="Of time-expanded audio. Default: the run's."),
    ] = None,
    device: options.DeviceOption = "auto",
    as_json: options.JsonOption = False,
    catalog: Annotated[Path | None, typer.Option(hidden=True)] = None,
) -> None:
    """Score new recordings with a trained run, using the run's own feature settings.

    It needs no catalog. A recording that cannot be scored is named, and the exit code is 1.

    Example: featurestore predict runs/winner test/ --submission answers.txt
    """
    from featurestore.errors import FeatureStoreError
    from featurestore.text import write_csv
    from models.runs import prediction
    from models.runs.folder import CONTENTS, RunFolder

    if channel not in (None, "mean") and not str(channel).isdecimal():
        raise FeatureStoreError(f'--channel: expected a number from 0, or mean, not "{channel}".')
    if embeddings and embeddings.exists():
        raise FeatureStoreError(f"--embeddings: {embeddings} is already there. Name a new folder.")
    for path in filter(None, (out, submission)):
        if path.name in CONTENTS and RunFolder(path.parent).finished:
            raise FeatureStoreError(f"{path} is part of a trained run. Choose another name.")
        path.parent.mkdir(parents=True, exist_ok=True)
    with terminal.progress_bar("Scoring") as progress:
        scored = prediction.predict(
            run_dir,
            audio,
            device=device,
            channel="mean" if channel == "mean" else None if channel is None else int(channel),
            true_rate=true_rate,
            embeddings=embeddings is not None,
            progress=progress,
        )
    _show(scored, as_json)
    if out and len(scored.segments):
        write_csv(scored.segments, out)
    if embeddings and scored.embeddings is not None:
        from models.runs.embeddings import labelled_embeddings, save_embeddings

        save_embeddings(labelled_embeddings(scored.embeddings, scored.segments), embeddings)
    if submission:
        submission.write_text(scored.submission())
    if scored.failed:
        raise typer.Exit(1)


def _show(scored: "Scored", as_json: bool) -> None:
    for note in scored.notes:
        terminal.note(f"Note: {note}")
    for failure in scored.failed:
        terminal.note("Failed: {recording}: {reason}".format_map(failure))
    if as_json:
        terminal.say_json(scored.to_json())
    elif len(scored.recordings):
        of = scored.classes[1] if len(scored.classes) == 2 else "prediction"
        if scored.threshold is not None:
            terminal.note(
                f"A segment is {of} from a probability of {scored.threshold:g},"
                " and a recording goes with most of its segments."
            )
        terminal.table(
            ["Recording", "Prediction", f"P({of})", "Segments"],
            [
                [row.recording, row.predicted, f"{row.probability:.6f}", row.segments]
                for row in scored.recordings.itertuples()
            ],
        )
