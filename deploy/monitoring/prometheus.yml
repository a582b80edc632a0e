global:
  scrape_interval: 30s
  scrape_timeout: 25s
  evaluation_interval: 30s

rule_files: [rules.yml]

scrape_configs:
  # Any one replica answers for all of an owner's sessions. Add a job for each owner, and
  # name it sensors-OWNER: the rules know these jobs by how their names start.
  - job_name: sensors
    metrics_path: /v1/metrics
    # If the service has CNP_API_KEYS, put the owner's key in a file beside this one:
    # authorization: {credentials_file: cnp.key}
    static_configs:
      - targets: ["cnpserve:8000"]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]
