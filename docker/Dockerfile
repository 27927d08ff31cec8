# Build from the repository's root: docker build -f docker/Dockerfile .
ARG PG_MAJOR=18
FROM pgvector/pgvector:pg${PG_MAJOR}-trixie

RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        "postgresql-plpython3-$PG_MAJOR" python3 python3-numpy python3-scipy python3-threadpoolctl \
        libopenblas0-pthread python3-venv \
    && rm -rf /var/lib/apt/lists/*

# The command is needed only to install, and for that it needs only psycopg.
RUN --mount=type=bind,target=/source \
    python3 -m venv /tmp/installer \
    && /tmp/installer/bin/pip install --no-cache-dir psycopg \
    && /tmp/installer/bin/pip install --no-cache-dir --no-deps /source \
    && /tmp/installer/bin/solid-pg install --pg-config "/usr/lib/postgresql/$PG_MAJOR/bin/pg_config" \
    && rm -rf /tmp/installer

COPY docker/create_extension.sql /docker-entrypoint-initdb.d/
