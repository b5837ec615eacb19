global:
  scrape_interval: 5s

scrape_configs:
  - job_name: hedgerow
    static_configs:
      - targets: ["worker:9464"]
