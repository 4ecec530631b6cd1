"""Runs in the guest: a resolver, a web site and an API that wants a key, on an address of the guest's own."""

import signal
import ssl

from tests.support.origin import Origin, Reply
from tests.support.resolver import RecordingResolver

ADDRESS = "10.99.0.1"
SITE, UNLISTED, API = "site.test", "unlisted.test", "api.test"
KEYS = {"first": "made-up-key-1", "second": "made-up-key-2"}
SPEC = {
    "egress": {
        "private": [{"host": host, "port": port, "cidr": f"{ADDRESS}/32"} for host, port in ((SITE, 80), (API, 443))],
        "resolvers": [ADDRESS],
        "extra_ca": "/srv/tls/ca.pem",
    },
    "credentials": [
        {"upstream": f"https://{API}", "header": "X-Key: {secret}", "secret_env": "API_KEY", "url_env": "API_URL"}
    ],
}
"""The part of a sandbox's spec that lets it reach the site and the API."""


def name_the_key(request):
    return Reply(next((name for name, key in KEYS.items() if key in request.values("x-key")), "no key").encode())


if __name__ == "__main__":
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(f"/srv/tls/{API}.crt", f"/srv/tls/{API}.key")
    with (
        RecordingResolver({name: [ADDRESS] for name in (SITE, UNLISTED, API)}, ADDRESS, 53),
        Origin(ADDRESS, 80),
        Origin(ADDRESS, 443, tls, name_the_key),
    ):
        signal.pause()
