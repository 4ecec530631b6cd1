# The gate of a Kubernetes pod. It adds nft, for the fence, and a static busybox that runs in any agent's image.
ARG BASE
FROM ${BASE}
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

# A build without a network finds the packages in fetched/, and installs those that its base lacks.
COPY fetched/ /tmp/fetched/
# The root is read-only, so without bytecode every start would pay for compiling, in time and memory.
RUN set -e; \
    export DEBIAN_FRONTEND=noninteractive; \
    if [ -n "$(ls /tmp/fetched)" ]; then \
        for file in /tmp/fetched/*.deb; do \
            if dpkg -s "$(dpkg-deb --field "$file" Package)" >/dev/null 2>&1; then rm "$file"; fi; \
        done; \
        dpkg --install /tmp/fetched/*.deb; \
    else \
        apt-get update; \
        apt-get install -y --no-install-recommends python3 ca-certificates nftables busybox-static; \
    fi; \
    rm -rf /tmp/fetched /var/lib/apt/lists/*; \
    install -D "$(command -v busybox)" /opt/stockade/busybox; \
    install -d -o 1000 -g 1000 /data; \
    mkdir -p /run/stockade/control /run/stockade/secrets /run/stockade/spool; \
    python3 -m compileall -q "$(python3 -c 'import os; print(os.path.dirname(os.__file__))')"

COPY lib/ /opt/stockade/
RUN python3 -m compileall -q -f --invalidation-mode unchecked-hash /opt/stockade \
    && chmod -R a+rX /opt/stockade/*/

ENV PYTHONPATH=/opt/stockade
USER 65532:65532
ENTRYPOINT ["/usr/bin/python3", "-S", "-P", "/opt/stockade/stockade_egress/__main__.py"]
