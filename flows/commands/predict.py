"""`featurestore predict`."""

import os
from collections.abc import Sequence
from itertools import permutations
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from flows import terminal
from flows.commands import options

if TYPE_CHECKING:
    import pandas as pd

    from models.runs.cohort import CohortScores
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
    labels: Annotated[
        Path | None, typer.Option(metavar="SHEET", help="Score the answers against this sheet.")
    ] = None,
    annotations: Annotated[
        str | None,
        typer.Option(metavar="PATH", help="Their annotations, if the run was trained with any."),
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="With --labels. Default: under predictions/."),
    ] = None,
    file: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Names recordings. Default: the run's.")
    ] = None,
    subject: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Names individuals. Default: the run's.")
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Holds the truth. Default: the run's.")
    ] = None,
    pattern: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help='Read paths, as in "{subject}_*".')
    ] = None,
    exact: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Its values differ on purpose, as Aa and aa do."),
    ] = None,
    worksheet: Annotated[
        str | None, typer.Option(metavar="NAME", help="If several hold the columns.")
    ] = None,
    channel: Annotated[
        str | None, typer.Option(metavar="N", help="A number from 0, or mean. Default: the run's.")
    ] = None,
    true_rate: Annotated[
        float | None,
        typer.Option(metavar="HZ", min=1, help="Of time-expanded audio. Default: the run's."),
    ] = None,
    trust_code: Annotated[
        bool, typer.Option("--trust-code", help="Run the Python code in someone else's run.")
    ] = False,
    device: options.DeviceOption = "auto",
    as_json: options.JsonOption = False,
    catalog: Annotated[Path | None, typer.Option(hidden=True)] = None,
) -> None:
    """Score new recordings with a trained run, using the run's own feature settings.

    It needs no catalog. A recording that cannot be scored is named, and the exit code is 1.
    One that is unlike the training audio is scored and doubted.

    Example: featurestore predict runs/winner test/ --submission answers.txt
    """
    from featurestore.errors import FeatureStoreError
    from featurestore.outputs import Output, Receipted, replacing
    from featurestore.storage.keys import short_hash
    from featurestore.text import write_csv
    from models.runs import prediction
    from models.runs.cohort_report import CohortReport
    from models.runs.cohort_sheet import CohortSheet, shared_folder
    from models.runs.record import Record

    if channel not in (None, "mean") and not str(channel).isdecimal():
        raise FeatureStoreError(f'--channel: expected a number from 0, or mean, not "{channel}".')
    if catalog:  # Accepted, since scripts give one --catalog to every command.
        terminal.note("Note: --catalog is not read. A run has its own settings.")
    if worksheet and labels and labels.suffix.lower() not in (".xlsx", ".xlsm"):
        raise FeatureStoreError(f"{labels.name} has no worksheets. Leave out --worksheet.")
    named = {"file": file, "subject": subject, "label": label}
    roles = {role: name for role, name in named.items() if name}
    sheet = pages = None
    if labels:
        sheet = CohortSheet(labels, roles, pattern or (), exact or (), worksheet)
        # Many cohorts keep their audio in folders of the same names, so a hash tells them apart.
        inputs = short_hash([os.path.realpath(str(each)) for each in (run_dir, labels, *audio)])[:6]
        usual = "-".join([run_dir.resolve().name, Path(shared_folder(audio)).name, inputs])
        pages = CohortReport(report or Path("predictions", usual))
    elif report or roles or pattern or exact or worksheet:
        raise FeatureStoreError("A report and its columns need a label sheet. Give --labels SHEET.")
    # A run that was only pre-trained gives embeddings, and a table without answers.
    answers = rb"(,predicted(,probability(,\"?probability_.*)?)?)" + (b"?" if embeddings else b"")
    table = Output("a table from predict --out", rb"recording,start" + answers + rb"\r?\n")
    line = Receipted("a line from predict --submission", rb"[01](,[01])*+\r?\n\Z")
    places = [("--out", out), ("--submission", submission), ("--embeddings", embeddings)]
    places += [("--report", path) for path in (pages.paths if pages else ())]
    _check_places([(option, path) for option, path in places if path])
    if pages:
        pages.check()
    if submission:
        prediction.check_submission(Record.read(run_dir).classes)
    for kind, path in ((table, out), (line, submission)):
        if path:
            kind.check(path)
    with terminal.progress_bar("Scoring") as progress:
        scored = prediction.predict(
            run_dir,
            audio,
            device=device,
            channel="mean" if channel == "mean" else None if channel is None else int(channel),
            true_rate=true_rate,
            embeddings=embeddings is not None,
            labels=sheet,
            trust_code=trust_code,
            annotations=annotations,
            progress=progress,
        )
    _show(scored, as_json)
    if out and len(scored.segments):
        with table.writing(out) as staged:
            write_csv(scored.segments, staged)
    if embeddings and scored.embeddings is not None:
        from models.runs.embeddings import labelled_embeddings, save_embeddings

        with replacing(embeddings) as staged:
            save_embeddings(labelled_embeddings(scored.embeddings, scored.segments), staged)
    if labels and pages and scored.cohort:
        pages.write(scored, scored.cohort, labels)
        _show_cohort(scored.cohort, pages.folder, as_json)
    if submission:
        with line.writing(submission) as staged:
            staged.write_bytes(scored.submission().encode())
    if scored.failed:
        raise typer.Exit(1)


def _check_places(places: list[tuple[str, Path]]) -> None:
    """Refuse outputs that would land on each other, in a run, or on an existing folder."""
    from featurestore.errors import FeatureStoreError
    from featurestore.outputs import check_writable
    from models.runs.folder import CONTENTS, RunFolder

    for (first, one), (second, other) in permutations(places, 2):
        if one.resolve().is_relative_to(other.resolve()):
            raise FeatureStoreError(
                f"{first} and {second} would both write to {other}. Give each its own name."
            )
    for option, path in places:
        check_writable(path)
        within = (path.resolve(), *path.resolve().parents)
        if any(p.name in CONTENTS and RunFolder(p.parent).holds_a_run for p in within):
            raise FeatureStoreError(f"{path} is part of a trained run. Choose another name.")
        if option == "--embeddings" and os.path.lexists(path):
            raise FeatureStoreError(f"--embeddings: {path} is already there. Name a new folder.")


def _show(scored: "Scored", as_json: bool) -> None:
    for note in scored.notes:
        terminal.note(f"Note: {note}")
    for failure in scored.failed:
        terminal.note("Failed: {recording}: {reason}".format_map(failure))
    if as_json:
        terminal.say_json(scored.to_json())
    elif scored.annotations is not None:
        marks = scored.annotations.round({"start": 3, "end": 3}).fillna({"label": ""})
        _show_answers(marks, scored.classes, ["recording", "start", "end", "label"], [])
    elif len(scored.recordings):
        if scored.threshold is not None:
            terminal.note(
                f"A segment is {scored.classes[1]} from a probability of {scored.threshold:g},"
                " and a recording goes with most of its segments."
            )
        _show_answers(scored.recordings, scored.classes, ["recording"], ["segments"])
    for path, doubts in scored.doubts.items():
        if doubts:
            (terminal.note if as_json else terminal.say)(f"Doubt: {path}: {' '.join(doubts)}")


def _show_answers(
    rows: "pd.DataFrame", classes: Sequence[str], before: list[str], after: list[str]
) -> None:
    answers = {"Prediction": rows["predicted"].map(str if classes else "{:.6g}".format)}
    if classes:
        of = classes[1] if len(classes) == 2 else "prediction"
        answers[f"P({of})"] = rows["probability"].map("{:.6f}".format)
    first, last = ({name.capitalize(): rows[name] for name in own} for own in (before, after))
    columns = first | answers | last
    terminal.table([*columns], zip(*columns.values(), strict=True))


def _show_cohort(cohort: "CohortScores", folder: Path, as_json: bool) -> None:
    from models.runs.summary import Run

    record, others = cohort.record, cohort.without_namesakes
    metrics = {"task": record.experiment.task, "classes": record.classes, "valid": None}
    sets = {"test": cohort.scores, "test_sets": {"without namesakes": others}}
    summary = Run(folder, metrics | sets, trained=True)
    if not as_json:
        terminal.say()
        last = ["files", "leak"] if cohort.leaks else ["files"]
        _show_answers(cohort.subjects, record.classes, ["subject", "label"], last)
        terminal.say()
        if cohort.scores:
            terminal.table(*summary.table())
    for line in [*(f"Leak: {leak}" for leak in cohort.leaks), *summary.closing()]:
        (terminal.note if as_json else terminal.say)(line)
