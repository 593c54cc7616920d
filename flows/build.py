"""The Prefect flow `build-features`."""

from collections.abc import Callable
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed, Failed

from featurestore.errors import FeatureStoreError, listing
from featurestore.progress import silent
from featurestore.store import FeatureStore
from featurestore.text import printable
from flows.artifacts import publish


def _as_task(title: str, work: Callable[[], Any]) -> Any:
    """Run one batch as a task, which fails if any of its recordings does."""
    faults = {}

    # The store is the cache, so Prefect keeps none.
    @task(name="compute", task_run_name=lambda: printable(title), cache_policy=NO_CACHE)
    def compute() -> Any:
        faults.update(work())
        reasons = (printable(fault.reason) for fault in faults.values())
        return Failed(message=listing(reasons, 3)) if faults else None

    state = compute(return_state=True)
    if not faults:
        state.result()
    return faults


@flow(name="build-features")
def build_features(
    catalog: str = "data_catalog.yaml",
    dataset: str | int | None = None,
    dry_run: bool = False,
    workers: int | None = None,
    device: str = "auto",
    scheduler: str | None = None,
) -> Any:
    """Compute the features that are missing from the store. The run fails if a recording does."""
    try:
        summary = FeatureStore(catalog).build(
            None if dataset is None else str(dataset),
            dry_run=dry_run,
            workers=workers,
            device=device,
            scheduler=scheduler,
            progress=silent,
            observe=_as_task,
        )
    except FeatureStoreError as error:
        return Failed(message=printable(error))
    failures = [f"Failed: {each}" for each in summary.failed]
    publish("build-summary", [summary, *summary.notes, *failures], *summary.table())
    if failures:
        return Failed(message=printable(f"{summary} {listing(summary.failed, 3)}"))
    return Completed(message=str(summary), data=summary.to_json())
