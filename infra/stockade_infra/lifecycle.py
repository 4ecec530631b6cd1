"""`stockade up` and `stockade down`: one stack for each name, and nothing left behind when a step fails."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Any

from stockade.connection import call
from stockade.errors import Conflict, NotFound, StockadeError
from stockade.home import Home
from stockade.spec import SandboxSpec, check_name
from stockade_infra import claims
from stockade_infra.build_context import discard, staging_folder
from stockade_infra.driver import Driver
from stockade_infra.preparation import prepare
from stockade_infra.progress import Listener


def up(name: str, spec: SandboxSpec, base: Path, listener: Listener) -> dict[str, Any]:
    """Create or update the sandbox, and return its `ls` row."""
    driver, owner = _stack_for(name, listener)
    with driver.exclusive():
        listener.wait("Checking the spec and the images")
        sandbox = prepare(name, spec, owner, base, preview=False)
        admitted = bool(sandbox.held and sandbox.held["leased"])
        if not admitted and (driver.exists or sandbox.held):
            # An interrupted run may have made objects that its state never heard of.
            listener.step("Clearing what an unfinished run left")
            _clear(driver, owner)
            sandbox = dataclasses.replace(sandbox, held=None)
        elif admitted and not driver.exists:
            raise Conflict(f"The Pulumi state of {name} is lost. Run `stockade down {name}`; the data stays.")

        from stockade_infra.program import declare

        try:
            driver.up(lambda: declare([sandbox]), refresh=bool(sandbox.held and sandbox.held["stand_ins"]))
        except StockadeError:
            if not admitted:
                with contextlib.suppress(StockadeError):
                    _clear(driver, owner)
            raise
        finally:
            discard(staging_folder(Home(), name))
    row: dict[str, Any] = call("GET", f"/v1/sandboxes/{name}")
    return row


def down(name: str, listener: Listener, *, purge: bool = False) -> bool:
    """Remove the sandbox. Returns whether there was one, as opposed to only its data."""
    driver, owner = _stack_for(name, listener)
    with driver.exclusive():
        held = claims.lookup(name)
        if held and held["owner"] != owner:
            _release_on_demand(name, held["owner"])
        found = bool(held) or driver.exists
        if held and held["owner"] == owner and driver.exists:
            _destroy(driver)
        _clear(driver, owner)
        if purge:
            listener.wait(f"Purging the data of {name}")
            _purge(name, required=not found)
        elif not found:
            raise NotFound(
                f"There is no sandbox {name}. `stockade ls` lists them; --purge removes kept data."
            )
    return found


def _stack_for(name: str, listener: Listener) -> tuple[Driver, str]:
    # With the home's id, hosts that share a backend do not share stacks.
    project = f"stockade-{Home().id}"
    return Driver(project, check_name(name), listener), claims.stack_owner(project, name)


def _release_on_demand(name: str, owner: str) -> None:
    if owner.startswith(claims.PULUMI_OWNER):
        raise Conflict(
            f"{name} belongs to the Pulumi stack {owner.removeprefix(claims.PULUMI_OWNER)}. "
            f"Remove it there, with `pulumi up` or `pulumi destroy`; `stockade stop {name}` stops it now."
        )
    claims.release(name, owner)


def _destroy(driver: Driver) -> None:
    try:
        driver.destroy()
    except Conflict:
        raise
    except StockadeError:
        # Damaged state must not keep a sandbox alive: the sweep that follows needs no state.
        return


def _clear(driver: Driver, owner: str) -> None:
    # The stack goes first, since removing it fails while a live update holds its lock.
    if driver.exists:
        driver.forget()
    if (held := claims.lookup(driver.name)) and held["owner"] == owner:
        claims.release(driver.name, owner)
    discard(staging_folder(Home(), driver.name))


def _purge(name: str, *, required: bool) -> None:
    try:
        call("DELETE", f"/v1/volumes/{name}")
    except NotFound:
        if required:
            raise
