"""What the plugin registers with Airflow's API server and UI. Every component imports this, so it stays light."""

from collections.abc import Iterator
from functools import cache
from typing import Any

URL_PREFIX = "/aftershock"


@cache
def _mounts() -> list[Any]:
    from aftershock.web.app import create_app

    return [{"app": create_app(), "url_prefix": URL_PREFIX, "name": "Aftershock"}]


class _BuiltWhenRead(list[Any]):
    """Only the API server iterates `fastapi_apps`, so no other component pays for importing FastAPI.

    The app itself cannot be a lazy proxy: Airflow runs the lifespan of real FastAPI instances only.
    """

    def __iter__(self) -> Iterator[Any]:
        return iter(_mounts())


FASTAPI_APPS: list[Any] = _BuiltWhenRead()
REACT_APPS: list[Any] = []
UI_ACTIONS: list[Any] = []
