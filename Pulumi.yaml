name: stockade
description: Hardened agent sandboxes on this host's Docker engine
runtime:
  name: python
  options:
    # Left to choose, Pulumi takes uv or Poetry if it finds their lock file in any folder above the program.
    toolchain: pip
main: infra/
options:
  # The supervisor may have replaced a container or a network since the last update.
  refresh: always
config:
  # The example stack. A stack's own Pulumi.STACK.yaml replaces this map; docs/pulumi.md has the details.
  stockade:sandboxes:
    value:
      scratch:
        ttl: 30m
        limits: {memory: 512m, pids: 128}
      coder:
        ttl: 2h
        max_ttl: 8h
        labels: {team: platform}
        egress:
          allow: [pypi.org, files.pythonhosted.org]
      web:
        build: examples/web-agent
        ttl: 1h
        restart: on-failure
        limits: {memory: 256m, cpus: 0.5}
        ports: ["15173:5173"]
        mounts:
          - {source: "${SLIDES_RUNTIME}", target: /opt/slides, optional: true}
