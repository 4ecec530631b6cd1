# The gate: deadline timer, egress proxy, credential routes and relay. It doubles as the helper image.
ARG BASE
FROM ${BASE}
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

# An offline base brings both packages, and its build has no network.
RUN if [ ! -x /usr/bin/python3 ] || [ ! -s /etc/ssl/certs/ca-certificates.crt ]; then \
        apt-get update \
        && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends python3 ca-certificates \
        && rm -rf /var/lib/apt/lists/*; \
    fi \
    && install -d -o 1000 -g 1000 /data \
    && mkdir -p /run/stockade/control /run/stockade/secrets /run/stockade/spool

COPY lib/ /opt/stockade/
# The root is read-only, so without bytecode every start would pay for compiling, in time and memory.
RUN python3 -m compileall -q "$(python3 -c 'import os; print(os.path.dirname(os.__file__))')" \
    && python3 -m compileall -q -f --invalidation-mode unchecked-hash /opt/stockade \
    && chmod -R a+rX /opt/stockade

ENV PYTHONPATH=/opt/stockade
USER 65532:65532
ENTRYPOINT ["/usr/bin/python3", "-S", "-P", "/opt/stockade/stockade_egress/__main__.py"]
