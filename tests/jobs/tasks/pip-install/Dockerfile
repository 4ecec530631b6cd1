# Task: the `colours` command is missing. Its project omits a dependency: declare it, and install the project.
ARG DEBIAN
FROM ${DEBIAN}
RUN python3 -m venv /opt/venv
ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin PYTHONUNBUFFERED=1
WORKDIR /app
COPY app/ .
CMD ["python3"]
