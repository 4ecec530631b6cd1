# The supervisor, for a Kubernetes cluster. lib/ is a copy of the installation that builds it.
ARG BASE
FROM ${BASE}
ENV PATH=/opt/stockade/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8

# A build without a network has a base with these packages, and finds the wheels in fetched/.
COPY requirements.txt fetched/ /tmp/fetched/
# h11 comes with lib/ instead: its files are part of the gate's tag, which must be the one that was pushed.
RUN set -e; \
    if ls /tmp/fetched/*.whl >/dev/null 2>&1; then \
        source="--no-index --find-links /tmp/fetched"; \
    else \
        apt-get update; \
        DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends python3-venv ca-certificates; \
    fi; \
    python3 -m venv /opt/stockade; \
    pip install --quiet --no-cache-dir --only-binary :all: $source --requirement /tmp/fetched/requirements.txt; \
    pip uninstall --quiet --yes h11 setuptools; \
    echo /opt/stockade/app >"$(python3 -c 'import site; print(site.getsitepackages()[0])')/stockade.pth"; \
    printf '%s\n' '#!/opt/stockade/bin/python3 -P' 'from stockade_cli.main import main' 'main()' \
        >/opt/stockade/bin/stockade; \
    chmod 755 /opt/stockade/bin/stockade; \
    python3 -m compileall -q "$(python3 -c 'import os; print(os.path.dirname(os.__file__))')"; \
    useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/stockade stockade; \
    install -d -o stockade -g stockade /var/lib/stockade; \
    rm -rf /tmp/fetched /var/lib/apt/lists/*

COPY lib/ /opt/stockade/app/
RUN python3 -m compileall -q --invalidation-mode unchecked-hash /opt/stockade/app \
    && chmod -R a+rX /opt/stockade/app \
    && python3 -c 'import lightkube, stockade_supervisor.daemon.main'

# A folder inside the volume, since the volume's own root belongs to root and is open to its group.
ENV STOCKADE_HOME=/var/lib/stockade/home
USER 10001:10001
WORKDIR /var/lib/stockade
ENTRYPOINT ["stockade"]
CMD ["supervisor", "run"]
