FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY orchestrator orchestrator
COPY models models
COPY tasks tasks
RUN python -m venv /opt/orchestrator \
    && /opt/orchestrator/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.13-slim
COPY --from=build /opt/orchestrator /opt/orchestrator
ENV PATH=/opt/orchestrator/bin:$PATH PYTHONUNBUFFERED=1
RUN useradd --create-home --uid 10001 orchestrator
USER orchestrator
WORKDIR /home/orchestrator
CMD ["celery", "-A", "orchestrator.tasks", "worker", "--loglevel", "INFO"]
