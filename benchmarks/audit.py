"""How often the audit flags a clean simulated cohort, and how often it finds a planted fault.

Run it with `python -m benchmarks.audit`.
"""

import argparse
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from featurestore.audit import Finding, audit
from tests.audit.cohorts import DIFFERENCES, FAULTS, Cohort


def audited(cohort: Cohort) -> list[Finding]:
    with TemporaryDirectory() as folder:
        return cohort.findings(Path(folder))


def false_alarms(cohorts: int, first_seed: int, rate: int) -> None:
    tried: Counter[str] = Counter()
    flagged: Counter[str] = Counter()
    for seed in range(first_seed, first_seed + cohorts):
        difference = list(DIFFERENCES)[seed % len(DIFFERENCES)]
        findings = audited(Cohort.clean(seed, difference, rate=rate))
        alarms = [finding for finding in findings if finding.kind != "quality"]
        tried[difference] += 1
        flagged[difference] += bool(alarms)
        for alarm in alarms:
            print(f"  seed {seed}: {alarm.found} {alarm.evidence}")
    for difference, count in tried.items():
        print(f"{flagged[difference]:3} of {count} flagged, where groups differ in {difference}")
    print(f"{flagged.total():3} of {cohorts} clean cohorts got a leak or a confound")


def detections(repeats: int, rate: int, only: str) -> None:
    for name, (kind, check, plant) in FAULTS.items():
        if repeats and only in name:
            found = 0
            for seed in range(repeats):
                cohort = Cohort.clean(seed, rate=rate)
                plant(cohort)
                found += any((each.kind, each.check) == (kind, check) for each in audited(cohort))
            print(f"{found:3} of {repeats} found as {kind} ({check}): {name}", flush=True)


def speed() -> None:
    for subjects, seconds, rate in [(7000, 1, 16000), (4, 150, 300_000)]:
        with TemporaryDirectory() as folder:
            store = Cohort.clean(subjects=subjects, seconds=seconds, rate=rate).store(Path(folder))
            for turn in ("first", "second"):
                began = time.process_time()
                audit(store, "trial")
                spent = time.process_time() - began
                print(f"{spent:5.1f} CPU s, {turn} audit of {subjects} x {seconds} s at {rate} Hz")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clean", type=int, default=100, help="clean cohorts")
    parser.add_argument("--seed", type=int, default=0, help="of the first clean cohort")
    parser.add_argument("--repeats", type=int, default=10, help="cohorts for each fault")
    parser.add_argument("--only", default="", help="plant only faults with this in their name")
    parser.add_argument("--rate", type=int, default=16000, help="sample rate in Hz")
    parser.add_argument("--speed", action="store_true", help="only time large cohorts")
    given = parser.parse_args()
    if given.speed:
        speed()
    else:
        false_alarms(given.clean, given.seed, given.rate)
        detections(given.repeats, given.rate, given.only)
