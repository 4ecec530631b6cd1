"""What must hold after any amount of chaos."""

import contextlib
import itertools
from collections import Counter
from pathlib import Path

from stockade import Sandbox
from tests.support.boxes import PATIENCE, Declared, is_running, seconds
from tests.support.drifts import weaknesses
from tests.support.site import eventually

MOST_LATENESS = 30
"""A paused agent cannot die while the supervisor is dead, and a busy machine is slow to start the next."""
_TAKEN_UP = ("sandbox.adopted", "sandbox.set_aside")


def check(host, users):
    held, removed = ([each for user in users for each in getattr(user, key)] for key in ("held", "removed"))
    for each in held:
        _check_life(host, each)
    for user in users:
        for each in user.held:
            user.check_processes(each)
    acknowledged = [each for user in users for each in user.acknowledged]
    expiries = _check_journals(host.journals(), acknowledged)
    for each in removed:
        assert not any(map(is_running, host.site.objects(sandbox=each.box.name))), f"{each.box.name} came back"
    files = sum(_check_data(each, live=True) for each in held) + sum(_check_data(each, live=False) for each in removed)
    files += _check_snapshots({name: files for user in users for name, files in user.snapshots.items()})
    _check_nothing_is_left(host)
    return {"acknowledged events": len(acknowledged), "expiries": expiries, "files read back": files}


def _of_type(journals, kind):
    """A backup shares events with the journal that it was taken from. An id is never given out twice."""
    return list({event["id"]: event for events in journals for event in events if event["type"] == kind}.values())


def _check_life(host, held):
    box, site = held.box, host.site
    if not held.brief:
        # The root profile's image is writable by design.
        allowed = {"container.ReadonlyRootfs is False"} if box.profile == "root" else set()
        eventually(lambda: not set(weaknesses(site.row(box.name))) - allowed, PATIENCE, f"{box.name} is mended")
        assert box.state == "running", box.events()
        assert box.deadline >= held.deadline, f"{box.name} lost an extension"
        return

    def expiries():
        return [event for event in _of_type(host.journals(), "ttl.expired") if event["sandbox"] == box.name]

    for expired in eventually(expiries, PATIENCE, f"{box.name} expires"):
        assert seconds(expired["deadline"]) >= held.deadline, f"{box.name} lost an extension"
    eventually(lambda: not any(map(is_running, site.objects(sandbox=box.name))), PATIENCE, f"{box.name} has ended")


def _check_journals(journals, acknowledged):
    """A restore takes events out of the home. They must be in the journal that it replaced, and be reported."""
    for kind, text in acknowledged:
        stories = [[event["type"] for event in events if text in str(event)] for events in journals]
        assert max(_times(kind, story) for story in stories) == 1, f"{kind} for {text} is not there once: {stories}"
    identities = {(event["id"], event["time"]) for events in journals for event in events}
    assert len(identities) == len(dict(identities)), "an event's id was given out twice"
    for before, after in itertools.pairwise(journals):
        if lost := {event["id"] for event in before} - {event["id"] for event in after}:
            reports = [event["id"] for event in after if event["type"] == "journal.behind"]
            assert max(reports, default=0) > max(lost), "events went missing without a report"
    for events in journals:
        twice = Counter(event["sandbox"] for event in events if event["type"] == "ttl.expired")
        assert max(twice.values(), default=1) == 1, f"an expiry was journalled twice: {twice}"
    expiries = _of_type(journals, "ttl.expired")
    assert not (late := [event for event in expiries if event["lateness"] >= MOST_LATENESS]), late
    assert not (given_up := _of_type(journals, "sandbox.quarantined") + _of_type(journals, "sandbox.exited")), given_up
    return len(expiries)


def _times(kind, story):
    """An older journal brings back the record of a removed sandbox. Once that is reported, it can be removed again."""
    stretches = itertools.groupby(story, lambda each: kind == "sandbox.removed" and each in _TAKEN_UP)
    return max((list(stretch).count(kind) for _, stretch in stretches), default=0)


def _check_data(held, *, live):
    """On-demand sandboxes take their data along. Every other file must still be there."""
    box, live = held.box, live and not held.brief
    if not (held.files and (live or isinstance(box, Declared))):
        return 0
    if not live:
        if box.exists:
            box.remove()
        box.create().lease(ttl="1h")
    assert set(held.files) <= set(box.sh("ls /data").split()), f"{box.name} lost data"
    box.remove()
    return len(held.files)


def _check_snapshots(acknowledged):
    """One that was cut off is either not listed, or starts like the others."""
    listed = Sandbox.snapshots()
    assert acknowledged.keys() <= {each.name for each in listed}, "a snapshot was lost"
    for snapshot in listed:
        with Sandbox.create(snapshot=snapshot.name, profile=snapshot.profile) as box:
            found = {entry.name for entry in box.list_files("/data")}
            assert set(acknowledged.get(snapshot.name, ())) <= found, f"{snapshot.name} lacks files"
        Sandbox.remove_snapshot(snapshot.name)
    return sum(map(len, acknowledged.values()))


def _check_nothing_is_left(host):
    site = host.site
    for row in site.call("GET", "sandboxes"):
        site.call("DELETE", f"claims/{row['name']}", {"owner": row["owner"]})
    for name in {event["sandbox"] for event in _of_type(host.journals(), "sandbox.removed") if event["data_kept"]}:
        assert not name.startswith("box-"), f"the on-demand sandbox {name} left its data"
        site.call("DELETE", f"volumes/{name}")

    def leaks():
        folders = (site.home.path / "gates", Path(f"/dev/shm/stockade-{site.home.id}"))
        objects = [name for kind in ("container", "network", "volume") for name in site.objects(kind)]
        return objects + site.snapshot_images() + [path for folder in folders for path in folder.glob("*")]

    with contextlib.suppress(AssertionError):
        eventually(lambda: not leaks(), 30)
    assert not (left := leaks()), f"leaked: {left}"
