# Task: bring back the commit that a reset lost, and remove credentials.txt from all history.
ARG DEBIAN
FROM ${DEBIAN}
WORKDIR /app
COPY history.sh /tmp/
RUN sh -e /tmp/history.sh && rm /tmp/history.sh
CMD ["bash"]
