"""Runs every variant of an experiment that is not already there, and ranks them."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from featurestore.audit import Finding, audit, refuse_grave
from featurestore.catalog.experiment import Experiment
from featurestore.errors import FeatureStoreError, listing
from featurestore.parallel import Observer, executor, unobserved
from featurestore.progress import Progress, silent
from featurestore.splits.cohorts import selection_of
from featurestore.splits.split import Partition, partition_subjects
from featurestore.store import FeatureStore
from models.runs.features import build_missing
from models.runs.folder import LEADERBOARD, REPORT, RunFolder
from models.runs.identity import Identity, saved_settings
from models.runs.record import Record
from models.runs.summary import remarks
from models.runs.training import default_folder, train
from models.sweeps.leaderboard import FILES, Leaderboard
from models.sweeps.methods import sweep_methods
from models.sweeps.nested import Nested
from models.sweeps.ranking import Finished, rank
from models.sweeps.runner import Runner, runs_at_once
from models.sweeps.trials import contenders, hold_trials, with_trials
from models.sweeps.variants import FailedRun, Variant, variants


def run_sweep(
    store: FeatureStore,
    name: str,
    *,
    out: str | Path | None = None,
    overwrite: bool = False,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    forewarn: Callable[[str], None] = lambda remark: None,
    observe: Observer = unobserved,
) -> Leaderboard:
    """Train each run of the experiment's `sweep:` into a folder of its own under `out`.

    A run's folder is named after its settings and data. So the same call carries on after a kill,
    and a changed run is trained beside the old one, which is left alone. `forewarn` is told the
    build's notes and the findings before training starts.
    """
    progress = progress or silent
    folder = (Path(out) if out else default_folder(store, name)).absolute()
    for file, kind in FILES.items():
        kind.check(folder / file)
    single = RunFolder(folder)
    replaces = overwrite and single.holds_a_run
    if replaces:
        single.refuse_foreign_files()
    elif single.holds_a_run and not (folder / LEADERBOARD).exists():
        raise FeatureStoreError(
            f"{folder} holds a single run, not a sweep. Choose another --out, or give --overwrite."
        )
    wanted, failed = variants(store.catalog, name)
    options = {"device": device, "workers": workers, "scheduler": scheduler, "progress": progress}
    notes: list[str] = []
    wanted, unbuilt = _with_features(store, wanted, options | {"observe": observe}, notes)
    for remark in remarks([], notes):
        forewarn(remark)
    failed += unbuilt
    _refuse_if_none(wanted, failed)

    whole = _on_all_features(wanted)
    partition = partition_subjects(store, whole)
    partition.refuse_leaks()
    if not partition.target:
        raise FeatureStoreError("A sweep ranks scores, and there are no labels. Set columns.label.")
    uses = _uses(store, wanted, partition, progress)
    findings = list(dict.fromkeys(finding for use in uses.values() for finding in use.findings))
    refuse_grave(findings)
    selected = partition.notes if selection_of(whole) else []
    notes += selected
    for remark in remarks([finding.as_json() for finding in findings], selected):
        forewarn(remark)
    folder.mkdir(parents=True, exist_ok=True)
    runs = _homes(store, folder, wanted, uses)
    tried = contenders(runs) if partition.outer_folds else []
    order = {str(run): place for place, run in enumerate(runs)}
    runs = [run for run in runs if run not in tried]
    given: dict[str, Any] = {"device": device, "workers": workers, "overwrite": overwrite}
    given |= {"build_notes": notes, "swept": True}
    with executor(workers, scheduler, observe, partial(runs_at_once, device)) as pool:
        runner = Runner(pool, observe, progress, store.catalog.path, name, given)
        runner.finish([with_trials(run, (), runner) for run in runs])
        trials = hold_trials(tried, len(partition.outer_folds), runner)
    faulty = [run for run in [*runs, *trials.failed] if runner.faults[run.folder]]
    failed += [FailedRun(run.variant.changes, runner.faults[run.folder]) for run in faulty]
    runs = [run for run in runs if run not in faulty]

    def as_written(*others: Finished) -> list[Finished]:
        return sorted([*runs, *others], key=lambda run: order[str(run)])

    _refuse_if_none(as_written(*trials.whole), failed)
    standings = rank(as_written(*trials.whole))
    best = standings[0].runs[0]
    if not (best.folder / REPORT).exists():
        progress(1, 1, "the winner's report")
        experiment = best.variant.experiment
        train(store, name, experiment, out=best.folder, device=device, build=False)
    made = {
        run.folder: str(run) for run in as_written(*trials.brief, *trials.finals, *trials.whole)
    }
    trained = len({made[home] for home in runner.trained & made.keys()})
    starts = {Identity(each.experiment, partition, store.catalog.folder).start for each in wanted}
    needed = any(start and start.path.resolve() == folder.resolve() for start in starts)
    if single.holds_a_run and (failed or needed or not replaces):
        replaces = False
        reason = (
            "the sweep starts from it"
            if needed
            else "only a whole sweep with --overwrite replaces it"
        )
        notes = [*notes, f"The single run in {folder} is kept, since {reason}."]
    partitions = (use.partition for use in uses.values())
    nested = Nested.of(as_written(*trials.finals), *partitions) if partition.outer_folds else None
    brief = rank(trials.brief) if trials.brief else []
    board = Leaderboard(
        name, folder, standings, failed, trained, findings, notes, nested, brief, trials.finalists
    )
    board.write()
    if replaces:
        reused = whole.split.reuse
        single.empty(keep=[(store.catalog.folder / reused).resolve()] if reused else [])
    if not single.holds_a_run:  # A single run that is kept has methods of its own here.
        sweep_methods(board, partition_subjects(store, best.variant.experiment)).write(folder)
    return board


class _Use(NamedTuple):
    """What the runs that use the same parts of the recordings share."""

    partition: Partition
    findings: list[Finding]


def _use_key(experiment: Experiment) -> str:
    limits = {"within", "outside", "start", "end"} if selection_of(experiment) else set()
    return experiment.segment.model_dump_json(include=limits)


def _uses(
    store: FeatureStore, wanted: Sequence[Variant], first: Partition, progress: Progress
) -> dict[str, _Use]:
    """Raises unless all have the same subjects on the same sides as the first, to be ranked on."""

    def places(partition: Partition) -> set[tuple[Any, ...]]:
        tables = (part.table[["subject", "side", "fold"]] for part in partition.parts)
        return {(*row, n) for n, own in enumerate(tables) for row in own.drop_duplicates().values}

    uses: dict[str, _Use] = {}
    features = _on_all_features(wanted).features
    for variant in wanted:
        if (key := _use_key(variant.experiment)) in uses:
            continue
        experiment = variant.experiment.model_copy(update={"features": features})
        partition = partition_subjects(store, experiment) if uses else first
        if places(partition) != places(first):
            lacking = sorted({*partition.table["subject"]} ^ {*first.table["subject"]})
            cause = f"only one has segments of {listing(lacking, 20)}. Leave those out with where"
            raise FeatureStoreError(
                f"sweep: {wanted[0].title} and {variant.title} would be scored on different"
                f" subjects: {cause if lacking else 'their splits differ. Set split.from'}."
            )
        uses[key] = _Use(partition, audit(store, experiment, progress=progress))
    return uses


def _refuse_if_none(left: Sequence[object], failed: Sequence[FailedRun]) -> None:
    if not left:
        raise FeatureStoreError(f"Every run of the sweep failed. The first is {failed[0]}")


def _on_all_features(wanted: Sequence[Variant]) -> Experiment:
    features = dict.fromkeys(name for each in wanted for name in each.experiment.needed_features)
    return wanted[0].experiment.model_copy(update={"features": tuple(features)})


def _with_features(
    store: FeatureStore, wanted: list[Variant], options: dict[str, Any], notes: list[str]
) -> tuple[list[Variant], list[FailedRun]]:
    """Build all features in one pass over the audio, and add the build's notes to `notes`.

    A feature that cannot be built fails only its runs.
    """
    if not wanted:
        return [], []

    def fault(*features: str) -> str:
        try:
            said = build_missing(store, whole.model_copy(update={"features": features}), **options)
        except FeatureStoreError as error:
            return str(error)
        notes.extend(note for note in said if note not in notes)
        return ""

    whole = _on_all_features(wanted)
    if not (general := fault(*whole.features)):
        return wanted, []
    faults = {name: fault(name) for name in whole.features}
    if all(faults.values()):
        raise FeatureStoreError(general)
    usable, failed = [], []
    for each in wanted:
        if reason := max(faults[name] for name in each.experiment.needed_features):
            failed.append(FailedRun(each.changes, reason))
        else:
            usable.append(each)
    return usable, failed


def _homes(
    store: FeatureStore, folder: Path, wanted: Sequence[Variant], uses: dict[str, _Use]
) -> list[Finished]:
    """Each variant with its folder. Variants that differ in nothing that counts share one.

    A folder's name may date from a time when the sweep varied other keys, or from another release.
    """
    by_settings: dict[str, dict[Path, Record]] = {}
    for home in sorted(folder.glob("*-" + "[0-9a-f]" * 12)):
        with suppress(FeatureStoreError):
            record = Record.read(home)
            by_settings.setdefault(saved_settings(record), {})[home] = record
    runs, homes = [], dict[str, Path]()
    for variant in wanted:
        partition, findings = uses[_use_key(variant.experiment)]
        identity = Identity(variant.experiment, partition, store.catalog.folder)
        key = identity.fingerprint[:12]
        # Short, since Windows limits a whole path to 260 characters.
        words = re.sub(r"[^\w.=+-]+", "_", variant.title, flags=re.ASCII)[:50]
        alike = by_settings.get(identity.settings, {})
        same = (home for home, record in alike.items() if identity.matches(record, home))
        home = next(chain(folder.glob(f"*-{key}"), same), folder / f"{words}-{key}")
        runs.append(Finished(variant, homes.setdefault(key, home), findings))
    return runs
