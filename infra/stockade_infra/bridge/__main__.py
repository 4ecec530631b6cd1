"""The plugin process: `python -m stockade_infra.bridge TERRAFORM_PROVIDER`. Pulumi reads its port."""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from pulumi.runtime.proto import provider_pb2_grpc

from stockade_infra.bridge.provider import Provider
from stockade_infra.bridge.terraform import ProviderError, Terraform
from stockade_infra.plugin_life import exit_after_pulumi


def main() -> None:
    # On Ctrl-C, Pulumi finishes the steps in flight and then ends its plugins itself.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        terraform = Terraform(Path(sys.argv[1]))
    except (ProviderError, OSError) as error:
        sys.exit(f"{error} Run `python -m stockade_infra.tools` to install it again.")
    server = grpc.server(ThreadPoolExecutor(max_workers=64))
    provider_pb2_grpc.add_ResourceProviderServicer_to_server(Provider(terraform), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    exit_after_pulumi()


main()
