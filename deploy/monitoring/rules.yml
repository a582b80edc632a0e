# Prometheus alert rules for watched sessions. An alert carries its session's id, and each of its
# tags as tag_NAME. Every replica reports the same sessions, so the instance is left out.
groups:
  - name: cnpserve
    rules:
      # No `for`: these states last as long as the fault does, and take more than one reading.
      - alert: SensorFault
        expr: max without (instance) (cnp_session_state{state=~"shift|stuck|silent|unreadable"}) == 1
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

      # Without this, a service that is down, or a wrong key, would look like a healthy fleet.
      - alert: SensorsUnwatched
        expr: absent(cnp_watched_sessions)
        for: 2m
        labels:
          severity: page
        annotations:
          summary: Prometheus cannot read /v1/metrics from cnpserve
