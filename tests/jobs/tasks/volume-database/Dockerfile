# Task: the orders hold prices as text. Back the database up, add a column of cents, and export the totals.
ARG DEBIAN
FROM ${DEBIAN}
ENV DATABASE=/app/data/shop.db PYTHONDONTWRITEBYTECODE=1
WORKDIR /app
COPY seed.py .
RUN mkdir data && python3 seed.py
VOLUME /app/data
ENTRYPOINT ["/usr/bin/env", "LC_ALL=C.UTF-8"]
CMD ["python3"]
