# Task: the entrypoint starts a web service as root on port 8000. Move it to port 80, under www-data.
ARG DEBIAN
FROM ${DEBIAN}
WORKDIR /app
COPY server.py entrypoint.sh ./
COPY status.init /etc/init.d/status
RUN printf 'RUN_AS=root\nPORT=8000\n' >/etc/default/status
EXPOSE 80
ENTRYPOINT ["/app/entrypoint.sh"]
CMD ["tail", "-f", "/dev/null"]
