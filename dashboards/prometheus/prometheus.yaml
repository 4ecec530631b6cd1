# The configuration that `stockade monitoring up` gives Prometheus.
global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files:
  - alerts.yaml

scrape_configs:
  - job_name: stockade
    # The supervisor writes its address here whenever it starts.
    file_sd_configs:
      - files: [/etc/stockade/targets/*.json]
        refresh_interval: 30s
