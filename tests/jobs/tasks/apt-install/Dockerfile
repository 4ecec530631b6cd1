# Task: the nightly report fails for want of a program. Install it, and have it list the top two words.
ARG DEBIAN
FROM ${DEBIAN}
ENV DEBIAN_FRONTEND=noninteractive
WORKDIR /app
RUN echo 'the gate and the wall and the gate and a moat and the gate and the wall' >notes.txt \
    && echo 'word-count /app/notes.txt' >report.sh
CMD ["bash"]
