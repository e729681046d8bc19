"""The tables that ship beside the code."""

from functools import cache
from importlib.resources import files
from typing import Any

import yaml


@cache
def read_table(name: str) -> Any:
    """Every scalar stays text, so that `no` would be Norwegian."""
    return yaml.load(files(__package__).joinpath(name).read_bytes(), yaml.BaseLoader)
