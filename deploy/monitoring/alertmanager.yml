# Alerts show at http://127.0.0.1:9093. To be paged, give `on-call` a way to reach you:
# https://prometheus.io/docs/alerting/latest/configuration/#receiver
route:
  receiver: nobody
  # One message for all of an owner's sensors that fail in the same way at once.
  group_by: [alertname, job, state]
  routes:
    - matchers: ['severity="page"']
      receiver: on-call

receivers:
  - name: nobody
  - name: on-call
    # webhook_configs: [{url: "https://example.com/hook"}]
