build: .
ttl: 1h
restart: on-failure
limits: {memory: 256m, cpus: 0.5, pids: 64}
ports: ["15173:5173"]
mounts:
  - {source: "${SLIDES_RUNTIME}", target: /opt/slides, optional: true}
