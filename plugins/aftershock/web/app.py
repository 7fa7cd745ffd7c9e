"""The FastAPI app that Airflow mounts under /aftershock."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    from aftershock.reconciler.loop import running

    with running():
        yield


def create_app() -> FastAPI:
    return FastAPI(title="Aftershock", lifespan=_lifespan, openapi_url=None)
