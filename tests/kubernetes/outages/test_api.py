"""The API server goes away, forgets, throttles, pages and turns tokens down."""

import asyncio
import json

import pytest

import stockade
from stockade_supervisor.backends.kubernetes.api import client
from tests.support import cluster
from tests.support.boxes import on_demand
from tests.support.commands import client as in_background
from tests.support.commands import nap, sleepers
from tests.support.pods import ORIGIN_URL, TO_ORIGIN, own_namespace, site_with, uid_of, watched
from tests.support.site import eventually, unique


def test_an_outage_is_said_and_survived(site):
    box = on_demand(site, **TO_ORIGIN)
    handle, before, deadline = stockade.Sandbox.connect(box.name), uid_of(box), box.expires_at
    fetcher = handle.spawn(
        ["sh", "-c", f"for n in $(seq 8); do curl -so /dev/null {ORIGIN_URL}; echo $n; sleep 0.5; done"]
    )
    with in_background("exec", box.name, "--json", "--", "sleep", long := nap()) as command:
        eventually(lambda: sleepers(long))
        with cluster.api_stopped():
            assert json.loads(command.communicate(timeout=60)[0])["outcome"] == "error"
            eventually(lambda: not sleepers(long), what="a command whose timeout nobody keeps is ended")
            eventually(lambda: not site.call("GET", "status")["engine_up"])
            assert "API server" in site.exec(box.name, "true").reason
            assert "API server" in site.run("true", fallback="none").reason
            for change in (lambda: box.do("extend", by=60), site.create):
                with pytest.raises(stockade.Unavailable, match="API server"):
                    change()
    eventually(lambda: site.exec(box.name, "true").exit_code == 0, 60)
    assert fetcher.wait(30).stdout.split() == [str(n) for n in range(1, 9)]
    box.until("egress.allowed", 8)
    assert (uid_of(box), box.expires_at, site.events("drift.detected")) == (before, deadline, [])
    assert box.do("verify")["ok"]
    cluster.kubectl("delete", "pod", box.container, "--wait=false")
    box.until("drift.repaired")


def test_a_stop_during_an_outage_is_carried_out_afterwards(site):
    box = on_demand(site, command=["sleep", long := nap()])
    with cluster.api_stopped(), pytest.raises(stockade.Unavailable):
        box.do("stop")
    eventually(lambda: not sleepers(long), 60)
    assert box.state == "stopped"


def claim(site, name):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    labels = {"stockade.home": site.home.id}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "labels": labels},
        "spec": spec,
    }


async def test_a_list_in_pages_and_a_watch_that_has_expired(site, monkeypatch):
    monkeypatch.setattr(client, "PAGE", 2)
    names = sorted(unique("claim") for _ in range(5))
    cluster.apply(*(claim(site, name) for name in names))
    async with watched(site) as seen:
        assert sorted(seen.claims.objects) == names
        old = seen.claims.objects[names[0]]["metadata"]["resourceVersion"]
    cluster.kubectl("delete", "pvc", names.pop())
    # A new API server remembers no change from before its start.
    with cluster.api_stopped():
        pass
    listing, stale = client.Api.listing, [([claim(site, "stale")], old)]

    async def first_stale(api, resource, query):
        return stale.pop() if stale and resource != "pods" else await listing(api, resource, query)

    monkeypatch.setattr(client.Api, "listing", first_stale)
    async with watched(site) as seen:
        assert await seen.claims.changed.until(lambda: sorted(seen.claims.objects) == names, 30)


async def test_throttling_is_waited_out(tmp_path):
    with own_namespace(tmp_path) as settings, site_with(tmp_path / "home", **settings) as site:
        name, api = settings["namespace"], "flowcontrol.apiserver.k8s.io/v1"
        limited = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
        level = {"type": "Limited", "limited": limited}
        subject = {"kind": "ServiceAccount", "serviceAccount": {"namespace": name, "name": "stockade"}}
        rule = {key: ["*"] for key in ("verbs", "apiGroups", "resources", "namespaces")}
        flow = {"priorityLevelConfiguration": {"name": name}, "matchingPrecedence": 2}
        flow["rules"] = [{"subjects": [subject], "resourceRules": [rule]}]
        async with watched(site) as seen:
            cluster.apply(
                {"apiVersion": api, "kind": "PriorityLevelConfiguration", "metadata": {"name": name}, "spec": level},
                {"apiVersion": api, "kind": "FlowSchema", "metadata": {"name": name}, "spec": flow},
            )

            def rejected():
                lines = cluster.kubectl("get", "--raw=/metrics").splitlines()
                return any(line.startswith("apiserver_flowcontrol_rejected") and name in line for line in lines)

            try:
                # One request at a time is let through.
                for _ in range(20):
                    answers = await asyncio.gather(*(seen.api.listing("pods", {}) for _ in range(6)))
                    assert [items for items, _ in answers] == [[]] * 6
                    if rejected():
                        break
                assert rejected()
            finally:
                cluster.kubectl("delete", "flowschema,prioritylevelconfiguration", name)


def test_a_rotated_token_is_read_again(tmp_path):
    with own_namespace(tmp_path) as settings, site_with(tmp_path / "home", **settings) as site:
        name = settings["namespace"]
        cluster.kubectl("create", "secret", "generic", "anchor", namespace=name)
        bound = ("--bound-object-kind=Secret", "--bound-object-name=anchor")
        (tmp_path / "token").write_text(old := cluster.kubectl("create", "token", "stockade", *bound, namespace=name))
        assert site.run("true").exit_code == 0
        (tmp_path / "token").write_text(cluster.kubectl("create", "token", "stockade", namespace=name))
        cluster.kubectl("delete", "secret", "anchor", namespace=name)
        asked = ("auth", "whoami", f"--token={old}")
        eventually(lambda: not cluster.kubectl(*asked, check=False), what="the old token is refused")
        assert site.run("true", fallback="none").exit_code == 0
