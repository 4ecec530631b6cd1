"""Reads a supervisor's metrics, directly or through a Prometheus on loopback."""

import json
import urllib.error
import urllib.request
from urllib.parse import urlencode

from prometheus_client.parser import text_string_to_metric_families

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
AS_PROMETHEUS = {"X-Prometheus-Scrape-Timeout-Seconds": "10"}


def get(url, headers=None):
    """The status and the text."""
    try:
        with _DIRECT.open(urllib.request.Request(url, headers=headers or {}), timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


def metrics_url(site):
    return site.call("GET", "status")["metrics_url"]


class Scrape:
    def __init__(self, site, headers=None):
        self.text = get(metrics_url(site), headers)[1]
        self.samples = [each for family in text_string_to_metric_families(self.text) for each in family.samples]

    def __call__(self, name, **labels):
        """The sum of the matching series, or None if there is none."""
        found = [
            each.value
            for each in self.samples
            if each.name == f"stockade_{name}" and labels.items() <= each.labels.items()
        ]
        return sum(found) if found else None


def ask(url, path, **parameters):
    status, text = get(f"{url}/api/v1/{path}?{urlencode(parameters)}")
    assert status == 200, (parameters, text)
    return json.loads(text)["data"]
