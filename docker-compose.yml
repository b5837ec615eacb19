# There are no default passwords: `make passwords` writes random ones to .env.
name: hedgerow

x-hedgerow: &hedgerow
  build: .
  restart: unless-stopped
  environment: &environment
    HEDGEROW_REDIS_URL: redis://:${REDIS_PASSWORD:?run make passwords}@redis:6379
    HEDGEROW_ARCHIVE: /archive
  volumes: ["archive:/archive"]
  depends_on:
    redis:
      condition: service_healthy

services:
  redis:
    image: redis:7.4
    restart: unless-stopped
    command: [redis-server, /etc/redis.conf, --appendonly, "yes", --appendfsync, always, --save, "",
              --rdbcompression, "no", --auto-aof-rewrite-min-size, 1gb]
    configs: [{source: redis, target: /etc/redis.conf}]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run make passwords}
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 1s
      retries: 120

  worker:
    <<: *hedgerow
    command: [worker, --metrics-host, 0.0.0.0, --metrics-port, "9464"]
    environment:
      <<: *environment
      HEDGEROW_METRICS_TOKEN: ${HEDGEROW_METRICS_TOKEN:?run make passwords}

  jobs:
    <<: *hedgerow
    command: [jobs]

  serve:
    <<: *hedgerow
    command: [serve, --host, 0.0.0.0, --port, "8642"]
    environment:
      <<: *environment
      HEDGEROW_TOKEN: ${HEDGEROW_TOKEN:?run make passwords}
    ports: ["127.0.0.1:8642:8642"]

  demo:
    <<: *hedgerow
    command: [demo, --no-worker, --no-http, --forever, --seconds, "120"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus,
              --web.config.file=/etc/prometheus/web.yml]
    configs:
      - {source: prometheus_web, target: /etc/prometheus/web.yml}
      - {source: metrics_token, target: /etc/prometheus/metrics_token}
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
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run make passwords}
      PROMETHEUS_PASSWORD: ${PROMETHEUS_PASSWORD:?run make passwords}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/hedgerow.json
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro

# Files, since any user of the host can read a container's command line.
configs:
  redis:
    content: requirepass ${REDIS_PASSWORD:?run make passwords}
  prometheus_web:
    content: "basic_auth_users: {admin: '${PROMETHEUS_PASSWORD_HASH:?run make passwords}'}"
  metrics_token:
    content: ${HEDGEROW_METRICS_TOKEN:?run make passwords}

volumes:
  archive:
  redis:
  prometheus:
