# Task: publish the notes with a server that outlives your shell, and leave its PID and log in /app.
ARG DEBIAN
FROM ${DEBIAN}
WORKDIR /app
RUN mkdir public && echo 'first note' >notes.txt
CMD ["/bin/sh", "-c", "while :; do sleep 3600; done"]
