"""The example's jobs that run in Airflow."""

import time


def work(seconds: float) -> dict[str, float]:
    """What a step returns becomes the metrics of its completion event, under `events: {publish: true}`."""
    time.sleep(seconds)
    return {"slept_seconds": seconds}
