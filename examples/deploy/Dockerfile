# From the top of the project: docker build -f examples/deploy/Dockerfile -t reprieve:0.1.0 .
FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml README.md LICENSE ./
COPY models models
COPY solver solver
RUN python -m venv /opt/reprieve && /opt/reprieve/bin/pip install --no-cache-dir ".[control,server]"

FROM python:3.11-slim
COPY --from=build /opt/reprieve /opt/reprieve
ENV PATH=/opt/reprieve/bin:$PATH
USER 65532:65532
ENTRYPOINT ["reprieve"]
