# One static program, and no bash, Python or GNU tools.
FROM scratch
COPY busybox /bin/
RUN ["/bin/busybox", "--install", "/bin"]
RUN mkdir -m 1777 /tmp && mkdir -m 700 /root \
    && echo 'root:x:0:0:root:/root:/bin/sh' >/etc/passwd && echo 'root:x:0:' >/etc/group
CMD ["sh"]
