# Task: the client must find its database as db.internal on this machine, on Tokyo time, with its settings in /etc.
ARG DEBIAN
FROM ${DEBIAN}
ENV LANG=C.UTF-8
WORKDIR /app
COPY client.py .
CMD ["/bin/bash", "-l"]
