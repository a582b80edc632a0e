# Any base with glibc, Python 3.11 to 3.14 and its venv module will do.
ARG BASE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE} AS build
RUN python3 -m venv /opt/cnpserve
WORKDIR /source
COPY requirements/serve.txt .
RUN /opt/cnpserve/bin/pip install --no-cache-dir -r serve.txt
COPY pyproject.toml README.md ./
COPY app app
COPY training training
COPY models models
RUN /opt/cnpserve/bin/pip install --no-cache-dir --no-deps .

FROM ${BASE}
RUN useradd --uid 10001 --create-home cnp && install -d -o cnp /data
COPY --from=build /opt/cnpserve /opt/cnpserve
ENV PATH=/opt/cnpserve/bin:/usr/local/bin:/usr/bin:/bin \
    ORT_DISABLE_TELEMETRY=1 \
    CNP_HOST=0.0.0.0 \
    CNP_PORT=8000 \
    CNP_STORE=sqlite:////data/sessions.db
USER 10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=20s \
    CMD ["python3", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['CNP_PORT'])); c.request('GET', '/readyz?allow_full=true'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["cnp", "serve"]
