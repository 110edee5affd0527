# The production stack on one machine: `make .env`, which writes random secrets, and `docker compose up --build`.
# Ports are published on loopback only.

x-settings: &settings
  ORCHESTRATOR_DATABASE_URL: postgresql://orchestrator:${POSTGRES_PASSWORD:?Run make .env}@postgres:5432/orchestrator
  ORCHESTRATOR_BROKER_URL: redis://:${REDIS_PASSWORD:?Run make .env}@redis:6379/0
  ORCHESTRATOR_TIME_ZONE: ${ORCHESTRATOR_TIME_ZONE:-UTC}

x-engine: &engine
  build: .
  init: true
  restart: unless-stopped
  environment: *settings
  depends_on:
    migrate:
      condition: service_completed_successfully
    redis:
      condition: service_healthy

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: orchestrator
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Run make .env}
      POSTGRES_DB: orchestrator
    ports:
      - 127.0.0.1:${POSTGRES_PORT:-5432}:5432
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that sets up a new volume answers on the socket and then stops.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, orchestrator]
      interval: 2s
      timeout: 5s
      retries: 30

  redis:
    image: redis:7.4
    restart: unless-stopped
    # An envelope from a bare Celery producer is only here until a worker has stored it.
    command:
      [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction, --requirepass, "${REDIS_PASSWORD:?Run make .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?Run make .env}
    ports:
      - 127.0.0.1:${REDIS_PORT:-6379}:6379
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 2s
      timeout: 5s
      retries: 30

  migrate:
    build: .
    command: [orchestrator, db, upgrade]
    environment: *settings
    depends_on:
      postgres:
        condition: service_healthy

  worker:
    <<: *engine
    command: [celery, -A, orchestrator.tasks, worker, --loglevel, INFO]
    stop_grace_period: 1m

  beat:
    <<: *engine
    command: [celery, -A, orchestrator.tasks, beat, --loglevel, INFO]

  serve:
    <<: *engine
    command: [orchestrator, serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *settings
      ORCHESTRATOR_API_TOKEN: ${ORCHESTRATOR_API_TOKEN:?Run make .env}
    ports:
      - 127.0.0.1:${CONSOLE_PORT:-8000}:8000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      timeout: 5s
      retries: 6

volumes:
  postgres:
  redis:
