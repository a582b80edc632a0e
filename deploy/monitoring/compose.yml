# Prometheus and Alertmanager beside the service:
#   docker compose -f docker-compose.yml -f deploy/monitoring/compose.yml up --build
# Neither asks for a password, so they listen on localhost whatever CNP_BIND is.
services:
  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./deploy/monitoring:/etc/prometheus:ro
      - metrics:/prometheus
    ports:
      - 127.0.0.1:9090:9090
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.28.1
    volumes:
      - ./deploy/monitoring/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alerts:/alertmanager
    ports:
      - 127.0.0.1:9093:9093
    restart: unless-stopped

volumes:
  metrics:
  alerts:
