# Task: merge([(1, 9), (2, 3)]) gives [(1, 3)]. A span that lies inside another must not shorten it.
ARG DEBIAN
FROM ${DEBIAN}
COPY testbed/ /testbed/
WORKDIR /testbed/
RUN git init -q -b main && git add -A && git -c user.name=Builder -c user.email=builder@example.test commit -qm Start \
    && python3 -m venv --without-pip /opt/envs/testbed \
    && echo /testbed >"$(echo /opt/envs/testbed/lib/python3*/site-packages)/spans.pth" \
    && echo 'source /opt/envs/testbed/bin/activate' >/root/.bashrc
CMD ["/bin/bash"]
