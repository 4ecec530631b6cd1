# Debian's Prometheus, for hosts with package mirrors only. The host fetches the files; this build has no network.
ARG BASE
FROM ${BASE}
COPY usr/ /usr/
RUN install -d -o 65534 -g 65534 /prometheus && /usr/bin/prometheus --version
USER 65534:65534
WORKDIR /prometheus
ENTRYPOINT ["/usr/bin/prometheus"]
