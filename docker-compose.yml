name: hedgerow

x-hedgerow: &hedgerow
  build: .
  restart: unless-stopped
  environment: &environment
    HEDGEROW_REDIS_URL: redis://redis:6379
    HEDGEROW_ARCHIVE: /archive
  volumes: ["archive:/archive"]
  depends_on:
    redis:
      condition: service_healthy

services:
  redis:
    image: redis:7.4
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --save, "",
              --rdbcompression, "no", --auto-aof-rewrite-min-size, 1gb]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 1s
      retries: 120

  worker:
    <<: *hedgerow
    command: [worker, --metrics-host, 0.0.0.0, --metrics-port, "9464"]
    ports: ["127.0.0.1:9464:9464"]

  jobs:
    <<: *hedgerow
    command: [jobs]

  serve:
    <<: *hedgerow
    # Unless you set HEDGEROW_TOKEN, `docker compose logs serve` shows the token.
    command: [serve, --host, 0.0.0.0, --port, "8642", --new-token]
    environment:
      <<: *environment
      HEDGEROW_TOKEN: ${HEDGEROW_TOKEN:-}
    ports: ["127.0.0.1:8642:8642"]

  demo:
    <<: *hedgerow
    command: [demo, --no-worker, --no-http, --forever, --seconds, "120"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # Anyone on this machine may look. Nobody can log in, so there is no default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/hedgerow.json
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro

volumes:
  archive:
  redis:
  prometheus:
