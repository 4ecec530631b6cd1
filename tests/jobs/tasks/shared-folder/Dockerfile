# Task: let `writer` and `editor` share /srv/drafts. They may edit but not delete each other's files. Keep others out.
ARG DEBIAN
FROM ${DEBIAN}
RUN for name in writer editor visitor; do useradd -m $name; done \
    && mkdir -p /app /srv/drafts && echo outline >/app/outline.txt \
    && chown writer: /app/outline.txt && chmod 600 /app/outline.txt
# On some storage drivers, such as fuse-overlayfs, only a volume passes a folder's group on.
VOLUME /srv/drafts
WORKDIR /app
CMD ["/bin/bash"]
