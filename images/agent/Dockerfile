# The default agent: a shell, Python, git and curl. It waits until it is given commands.
ARG BASE=debian:bookworm-slim
FROM ${BASE}

# A base that was built from package mirrors has all of these already, and its build has no network.
# sudo works for root alone, since no program gains privileges. It keeps the variables that lead to the gate.
RUN set -e; \
    packages="python3 python3-pip python3-venv python-is-python3 git curl procps ca-certificates"; \
    packages="$packages sudo tzdata netbase media-types locales"; \
    if ! dpkg -s $packages >/dev/null 2>&1; then \
        apt-get update; \
        DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $packages; \
        rm -rf /var/lib/apt/lists/*; \
    fi; \
    localedef -i en_US -f UTF-8 en_US.UTF-8; \
    printf '%s\n' 'Defaults !env_reset, !secure_path, !use_pty, !log_allowed, always_set_home' >/etc/sudoers.d/stockade; \
    git config --system user.name "Stockade agent"; \
    git config --system user.email agent@stockade.invalid; \
    git config --system safe.directory '*'; \
    rm -f /usr/lib/python3*/EXTERNALLY-MANAGED; \
    install -d -o 1000 -g 1000 /data /workspace /home/agent

ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/home/agent/.local/bin LANG=C.UTF-8
CMD ["sleep", "infinity"]
