# Prometheus alert rules for watched sessions, for Prometheus 2.42 or later. An alert carries its
# session's id, and each of its tags as tag_NAME. Every replica reports the same sessions, so the
# instance is left out. The name of each job that scrapes /v1/metrics must start with "sensors".
groups:
  - name: cnpserve
    rules:
      # The jobs that do not see all of their sessions: the service is down, the key is wrong, or
      # a part of the store is down.
      - record: job:cnp_unwatched
        expr: |
          (group by (job) (up{job=~"sensors.*"}) unless on (job) cnp_watched_sessions)
          or group by (job) (max by (job) (cnp_listing_complete) == 0)

      # No `for`: these states last as long as the fault does, and take more than one reading.
      # The second half keeps up the alert of a session that is out of sight, however long that is.
      - alert: SensorFault
        expr: |
          max without (instance) (cnp_session_state{state=~"shift|stuck|silent|unreadable"}) == 1
          or (
            max without (alertname, alertstate, severity) (ALERTS{alertname="SensorFault"})
            and on (job) job:cnp_unwatched
            unless on (job, id) cnp_session_state
          )
        keep_firing_for: 1m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.id }}: {{ $labels.state }}"

      # A spike is one reading, and a large fleet always has some.
      - alert: SensorSpike
        expr: max without (instance) (cnp_session_state{state="spike"}) == 1
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.id }}: spike"

      # Without this, sensors that are out of sight would look healthy.
      - alert: SensorsUnwatched
        expr: job:cnp_unwatched or on () absent(cnp_watched_sessions)
        for: 2m
        labels:
          severity: page
        annotations:
          summary: "Prometheus cannot read all of /v1/metrics from cnpserve {{ $labels.job }}"
