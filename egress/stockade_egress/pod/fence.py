"""The first container of a pod. It closes the pod's network to all but the gate, and lays out the shared folder.

If it fails, the kubelet starts no other container. Its argument is JSON: the texts of the agent's files in /etc.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from stockade_egress.layout import GATE_UID
from stockade_egress.pod import layout
from stockade_egress.pod.init_script import SCRIPT

# A packet without a socket passes both tests of the UID. It is the kernel's, as after the gate has closed a connection.
RULES = f"""
table inet stockade {{
  chain leaving {{
    type filter hook output priority 0; policy drop;
    oifname "lo" accept
    meta skuid {GATE_UID} accept
    meta skuid != {GATE_UID} meta l4proto tcp reject with tcp reset
    meta skuid != {GATE_UID} reject
    meta l4proto tcp ct state established accept
    icmpv6 type {{ nd-neighbor-solicit, nd-neighbor-advert }} accept
  }}
  chain arriving {{
    type filter hook input priority 0; policy drop;
    iifname "lo" accept
    ct state established,related accept
    icmpv6 type {{ nd-neighbor-solicit, nd-neighbor-advert }} accept
  }}
}}
"""


def main(arguments: list[str]) -> None:
    loaded = subprocess.run(["/usr/sbin/nft", "-f", "-"], input=RULES, text=True, capture_output=True)
    if loaded.returncode:
        sys.exit(loaded.stderr.partition("\n")[0] or "nft failed")
    os.umask(0)
    # Without the sticky bit, so that the gate can remove the FIFOs' names.
    os.chmod(layout.POD_DIR, 0o777)
    for source, program in (layout.OWN_BUSYBOX, layout.BUSYBOX), (layout.OWN_SHIELD, layout.SHIELD):
        shutil.copyfile(source, program)
        os.chmod(program, 0o111)
    _write(Path(layout.INIT_SCRIPT), SCRIPT)
    for fifo in (layout.ORDERS, layout.REPLIES):
        os.mkfifo(fifo, 0o666)
    Path(layout.TERMINATION_LOG).parent.mkdir(0o700)
    _write(Path(layout.TERMINATION_LOG), "")
    (etc := Path(layout.POD_DIR, layout.ETC)).mkdir(0o755)
    for name, text in json.loads(arguments[0]).items():
        # Whoever can make pods chooses these names, and this container holds a capability.
        _write(etc / os.path.basename(name), text)


def _write(file: Path, text: str) -> None:
    file.touch(0o644)
    file.write_text(text)
