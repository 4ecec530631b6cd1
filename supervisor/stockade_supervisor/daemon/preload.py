"""Loads all that the supervisor would otherwise take from its installation later, when an upgrade may have removed it.

A module that sends a script to a container reads that script when it is imported.
"""

import codecs
import importlib

from stockade.host import installation
from stockade.spec.model import Model
from stockade_supervisor.workspaces.survey import installed_folders

# Imported on first use, by Python itself.
_LAZY_MODULES = ("concurrent.futures.thread",)
# Those of host names and of text files.
_CODECS = ("idna", "punycode", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32", "utf-32-be", "utf-32-le")


def preload() -> None:
    installation.this()
    installed_folders()
    for name in _LAZY_MODULES:
        importlib.import_module(name)
    for name in _CODECS:
        codecs.lookup(name)
    _build(Model)


def _build(model: type[Model]) -> None:
    """pydantic imports parts of itself as it builds a model, which it does on first use."""
    for each in model.__subclasses__():
        each.model_rebuild()
        _build(each)
