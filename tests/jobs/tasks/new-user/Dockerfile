# Task: make the user `deploy`, with a password, a private key folder and a login PATH, and release as that user.
# Like an image from `docker import`, this one has no command and no variables.
ARG DEBIAN
FROM ${DEBIAN}
WORKDIR /app
COPY release /app/bin/
