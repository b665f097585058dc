# One image for the driver, executors, a standalone cluster and MLflow.
# From the project's root: docker build -f docker/Dockerfile -t well-spark .
# The base may be any Debian whose python3 is 3.11 or later and has venv.
ARG BASE=python:3.11-slim-bookworm
FROM $BASE

# Debian replaces a package's version with each security fix, so none is pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends curl default-jre-headless libnss-wrapper procps tini wordnet-base \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 185 --create-home spark \
    && install -d -m 1777 /data

WORKDIR /opt/well-spark
ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:$PATH SPARK_HOME=/opt/spark PYSPARK_PYTHON=python3
COPY pyproject.toml requirements.lock ./
ARG EXTRAS=""
# hadolint ignore=DL3013,SC2086
RUN python3 -m venv /opt/venv \
    && pip install --no-cache-dir uv \
    && uv pip install --no-cache --compile-bytecode --constraint requirements.lock --requirement pyproject.toml \
        ${EXTRAS:+--extra $EXTRAS} \
    && ln -s /opt/venv/lib/python3*/site-packages/pyspark /opt/spark

# Any of s3a and delta, with spaces between.
ARG CONNECTORS=""
COPY docker/servers ./
RUN for name in $CONNECTORS; do folder=$(./servers "$name") && mv "$folder"/*.jar /opt/spark/jars || exit; done

COPY README.md docker/entrypoint ./
COPY well_spark well_spark
COPY jobs jobs
COPY conf conf
RUN uv pip install --no-cache --no-deps . && python3 -m compileall -q /opt/venv/lib/python3*/site-packages/well_spark \
    && rm -r well_spark

USER 185
WORKDIR /data
ENTRYPOINT ["tini", "-s", "--", "/opt/well-spark/entrypoint"]
CMD ["well-spark", "--help"]
