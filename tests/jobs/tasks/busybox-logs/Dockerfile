# Task: count the server errors of each path in all logs, packed ones too, then archive the logs with a checksum.
ARG BUSYBOX
FROM ${BUSYBOX}
WORKDIR /app
RUN mkdir logs \
    && printf '/ 200\n/pay 500\n/cart 503\n' >logs/access.log \
    && printf '/pay 502\n/gone 404\n' | gzip >logs/access.log.1.gz
