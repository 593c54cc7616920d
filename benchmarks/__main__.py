"""Measures each row beside its peer, and rewrites those rows in docs/benchmarks.md."""

import argparse
from importlib import import_module

from benchmarks.harness import HEADER, record

MODULES = ("transforms", "build", "gpu", "segments", "training", "calls")

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("modules", nargs="*", help=f"by default: {' '.join(MODULES)}")
modules = parser.parse_args().modules or MODULES
if unknown := [module for module in modules if module not in MODULES]:
    parser.error(f"no benchmark {unknown[0]!r}. Choose from: {', '.join(MODULES)}.")

print(HEADER)
for module in modules:
    for row in import_module(f"benchmarks.{module}").rows():
        print(row.line(), row.verdict(), flush=True)
        record([row])
