global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: hedgerow
    authorization:
      credentials_file: metrics_token  # Beside this file.
    # Under Docker Compose, this name has an address for each worker.
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 9464
        refresh_interval: 5s
