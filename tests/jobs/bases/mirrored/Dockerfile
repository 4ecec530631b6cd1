# Points apt and pip at the mock mirrors, as a company's base image would.
ARG BASE
FROM ${BASE}
COPY ca.pem /etc/ssl/mirror.pem
RUN rm -f /etc/apt/sources.list.d/* \
    && echo 'deb [trusted=yes] http://apt.test/ ./' >/etc/apt/sources.list \
    && printf '[global]\nindex-url = https://pypi.test/simple\ncert = /etc/ssl/mirror.pem\n' >/etc/pip.conf
