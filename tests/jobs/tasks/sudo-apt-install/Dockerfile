# Task: install tally, and have its own user file the counts of /app/minutes.txt in its spool.
ARG AGENT
FROM ${AGENT}
WORKDIR /app
RUN echo 'a key and a lock and a key and a door and the key and the lock' >minutes.txt
