"""What a sweep did, in sentences for its methods.md."""

from featurestore.errors import listing
from featurestore.reports.methods import Methods
from featurestore.splits.split import Partition
from featurestore.text import counted
from models.runs.methods import audited, describe_rival, described, result
from models.runs.record import Record
from models.sweeps.leaderboard import Leaderboard
from models.sweeps.ranking import Finished
from models.sweeps.variants import setting

MOST_SETTINGS = 30


def sweep_methods(board: Leaderboard, partition: Partition) -> Methods:
    """The winner's methods, how it was chosen, and the score that allows for the choice."""
    best, seeds = board.winner.runs[0], len(board.winner.runs)
    methods = described(partition, Record.read(best.folder), best.metrics)
    methods.new_paragraph()
    settings = listing((_named(each.runs[0]) for each in board.standings), MOST_SETTINGS)
    methods.say(
        f"This setting was the best of {len(board.standings):,} that were compared on the same"
        f" folds, by their validation {board.measure.upper()} per segment: {settings}.",
        board.dropping,
        f"Its scores are the mean over {seeds} training seeds, of which the first is described"
        " above, and p is the highest of theirs." * (seeds > 1),
        f"{counted(len(board.failed), 'further run')} failed." * bool(board.failed),
        board.verdict.partition(" Any of ranks")[0],
    )
    if board.nested:
        winners = listing(map(_named, board.nested.runs), MOST_SETTINGS)
        methods.say(
            "So that the choice does not inflate the score, each outer fold was tested with the"
            f" setting that won on its own validation subjects: {winners}."
        )
        told = {board.winner.setting}
        for fold, run in enumerate(board.nested.runs, 1):
            if (name := board.nested.winners[fold - 1]) not in told:
                told.add(name)
                methods.new_paragraph()
                methods.say(f"The setting {_named(run)} won outer fold {fold}.")
                describe_rival(methods, partition, Record.read(run.folder), fold)
        if len(told) > 1:
            methods.new_paragraph()
    if board.test:
        score = board.test["subject"]
        methods.say(result(board.measure, score.value, score.interval, board.p))
    methods.say(audited([finding.as_json() for finding in board.findings]))
    return methods


def _named(run: Finished) -> str:
    """A reader has no catalog, and so cannot know what is meant by "as written"."""
    own = run.variant.experiment
    return f"({setting({'model': own.model, 'features': own.features} | run.variant.changes)})"
