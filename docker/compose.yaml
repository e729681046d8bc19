# A Prefect server on PostgreSQL, and a worker for tokenkiln's deployments. See docs/reference/docker.md.
name: tokenkiln

x-image: &image
  image: tokenkiln:cpu
  init: true
  restart: unless-stopped

services:
  postgres:
    image: postgres:15.14-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_DB: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in docker/.env}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 5s
      retries: 20

  server:
    <<: *image
    build: {context: .., dockerfile: docker/Dockerfile}
    command: [prefect, server, start, --host, 0.0.0.0, --port, "4200"]
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD:?set it in docker/.env}@postgres:5432/prefect
      PREFECT_SERVER_API_AUTH_STRING: tokenkiln:${TOKENKILN_PASSWORD:?set it in docker/.env}
      PREFECT_SERVER_UI_API_URL: /api
      no_proxy: 127.0.0.1,localhost
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /tmp/prefect-ui
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_SERVER_ANALYTICS_ENABLED: "false"
      PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE: "300"
      PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL: "1"
    ports: ["127.0.0.1:4200:4200"]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 40

  worker:
    <<: *image
    pull_policy: never # the server builds the image, which is in no registry
    command: [start-worker]
    environment:
      PREFECT_API_URL: http://server:4200/api
      no_proxy: server,127.0.0.1,localhost,${no_proxy:-} # Docker may pass in the host's proxy
      PREFECT_API_AUTH_STRING: tokenkiln:${TOKENKILN_PASSWORD:?set it in docker/.env}
    volumes: ["${TOKENKILN_DATA:-data}:/data", "cache:/cache"]
    depends_on:
      server: {condition: service_healthy}

volumes:
  database:
  data:
  cache:
