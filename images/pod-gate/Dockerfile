# The gate of a Kubernetes pod. It adds nft, for the fence, and two static programs that run in any agent's image.
ARG BASE
FROM ${BASE} AS compiler
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
COPY install-packages.sh shield.c /tmp/
COPY fetched-compiler/ /tmp/fetched/
RUN sh /tmp/install-packages.sh gcc libc6-dev libseccomp-dev \
    && gcc -static -Os -s -Wall -Wextra -o /shield /tmp/shield.c -lseccomp

FROM ${BASE}
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
COPY install-packages.sh /tmp/
COPY fetched/ /tmp/fetched/
# The root is read-only, so without bytecode every start would pay for compiling, in time and memory.
RUN set -e; \
    sh /tmp/install-packages.sh python3 ca-certificates nftables busybox-static; \
    install -D "$(command -v busybox)" /opt/stockade/busybox; \
    install -d -o 1000 -g 1000 /data; \
    mkdir -p /run/stockade/control /run/stockade/secrets /run/stockade/spool; \
    python3 -m compileall -q "$(python3 -c 'import os; print(os.path.dirname(os.__file__))')"

COPY --from=compiler /shield /opt/stockade/shield
COPY lib/ /opt/stockade/
RUN python3 -m compileall -q -f --invalidation-mode unchecked-hash /opt/stockade \
    && chmod -R a+rX /opt/stockade/*/

ENV PYTHONPATH=/opt/stockade
USER 65532:65532
ENTRYPOINT ["/usr/bin/python3", "-S", "-P", "/opt/stockade/stockade_egress/__main__.py"]
