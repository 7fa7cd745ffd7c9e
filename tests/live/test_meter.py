"""The meter pipeline on a real scheduler, as one story: each test starts from where the one before left it."""

import json
import subprocess
import sys

import pytest

from tests.builders import REPO
from tests.stack import refs, wait_until

STEPS = '''
import os, time
import include.meter as meter

def screen(period, inputs, params):
    if os.path.exists(f"fail-{period.name}"):
        raise RuntimeError("the meter feed is broken")
    while os.path.exists(f"slow-{period.name}"):
        time.sleep(0.1)
    return meter.screen(period=period, params=params, **({"inputs": inputs} if "inputs" in meter.screen.__code__.co_varnames[:meter.screen.__code__.co_argcount] else {}))
'''
JULY_RADIUS = [
    "meter.consumption@2026-07",
    "meter.consumption@2026-08",
    "meter.summary@2026-07",
    "meter.summary@2026-08",
]
