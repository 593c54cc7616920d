"""The whole product on simulated pups: their calls, what differs, and a model."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from featurestore.catalog.schema import write_schema
from featurestore.errors import FeatureStoreError
from featurestore.simulate import write_cohort
from featurestore.text import counted, shell_word
from flows.server import prefect_server

PUPS, SECONDS = 40, 4
MARK = "Written by `featurestore demo`"


def run_demo(folder: Path, say: Callable[[str], None]) -> None:
    """Run again in the same folder, it reuses what is there and overwrites nothing."""
    catalog = folder / "data_catalog.yaml"
    if not catalog.exists() and not (folder.is_dir() and any(folder.iterdir())):
        folder.mkdir(parents=True, exist_ok=True)
        catalog.write_bytes(files("flows").joinpath("demo.yaml").read_bytes())
        write_schema(catalog)
    if not catalog.exists() or MARK.encode() not in catalog.read_bytes():
        raise FeatureStoreError(f"{folder} holds other files. Give the demo a new folder.")

    os.environ.setdefault("PREFECT_LOGGING_LEVEL", "WARNING")
    say(f"Simulating {PUPS} mouse pups at 300 kHz, and starting Prefect.")
    with ThreadPoolExecutor(1) as beside:
        simulated = beside.submit(_simulate, folder)
        with prefect_server():
            from flows.build import build_features
            from flows.compare import compare_groups
            from flows.train import train_model

            simulated.result()
            say("Building their features (the flow build-features).")
            say(_outcome(build_features(str(catalog), return_state=True)))
            pages = _calls(catalog, say)
            if not (folder / "comparison").exists():
                say("Comparing the genotypes (the flow compare-groups).")
                compared = compare_groups(str(catalog), out="comparison", return_state=True)
                say("\n  ".join([_outcome(compared), *compared.result()["findings"]]))
            if not (folder / "runs/demo/report.html").exists():
                say("Training five networks, to test each pup once (the flow train-model).")
                say(_outcome(train_model("demo", catalog=str(catalog), return_state=True)))
    say("\nThe pups are simulated, so the results say nothing about real mice.")
    pages["See what differs"] = folder / "comparison/report.html"
    pages["Read the model's report"] = folder / "runs/demo/report.html"
    for purpose, page in pages.items():
        say(f"{purpose}:\n  {page}")
    say(f"Look at the features:\n  featurestore plot --catalog {shell_word(catalog)}")


def _calls(catalog: Path, say: Callable[[str], None]) -> dict[str, Path]:
    """Writes the page of calls, unless the catalog has been left without them."""
    from featurestore.analysis.calls import tabulate_calls
    from featurestore.plots.call_page import write_call_page
    from featurestore.store import FeatureStore

    store, page = FeatureStore(catalog), catalog.with_name("calls.html")
    if "calls" not in store.catalog.features:
        return {}
    if not page.exists():
        view = store.dataset("simulated_pups")
        calls = tabulate_calls(view, "calls", "call")
        write_call_page(view, "calls", calls, page, ["label"])
        say(f"Found and measured {counted(len(calls), 'call')}.")
    return {"See and hear the calls": page}


def _simulate(folder: Path) -> None:
    if not (folder / "labels.csv").exists():
        # Made aside, so that no recording that is already there is replaced.
        with TemporaryDirectory(dir=folder, prefix=".") as made:
            write_cohort(made, subjects=PUPS, seconds=SECONDS)
            (folder / "recordings").mkdir(exist_ok=True)
            for file in [*Path(made).glob("recordings/*"), Path(made, "labels.csv")]:
                if not os.path.lexists(place := folder / file.relative_to(made)):
                    file.rename(place)


def _outcome(state: Any) -> str:
    if not state.is_completed():
        raise FeatureStoreError(state.message)
    return str(state.message or "")
