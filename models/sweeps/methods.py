"""What a sweep did, in sentences for its methods.md."""

from featurestore.errors import listing
from featurestore.reports.methods import Methods
from featurestore.splits.split import Partition
from featurestore.text import counted
from models.runs.methods import audited, described, result
from models.runs.record import Record
from models.sweeps.leaderboard import Leaderboard

MOST_SETTINGS = 30


def sweep_methods(board: Leaderboard, partition: Partition) -> Methods:
    """The winner's methods, how it was chosen, and the score that allows for the choice."""
    best, seeds = board.winner.runs[0], len(board.winner.runs)
    methods = described(partition, Record.read(best.folder), best.metrics)
    methods.new_paragraph()
    settings = listing((f"({each.setting})" for each in board.standings), MOST_SETTINGS)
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
        winners = listing((f"({each})" for each in board.nested.winners), MOST_SETTINGS)
        methods.say(
            "So that the choice does not inflate the score, each outer fold was tested with the"
            f" setting that won on its own validation subjects: {winners}."
        )
    if board.test:
        score = board.test["subject"]
        methods.say(result(board.measure, score.value, score.interval, board.p))
    methods.say(audited([finding.as_json() for finding in board.findings]))
    return methods
