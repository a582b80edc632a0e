# The service and Redis. To publish beyond localhost, set CNP_BIND=0.0.0.0 and CNP_API_KEYS,
# and give REDIS_PASSWORD a value of your own, in letters and digits.
services:
  cnpserve:
    build: .
    environment:
      CNP_STORE: redis://:${REDIS_PASSWORD:-local-only}@redis:6379
      CNP_WORKERS: ${CNP_WORKERS:-1}
      CNP_API_KEYS: ${CNP_API_KEYS:-}
      CNP_MAX_SESSIONS: ${CNP_MAX_SESSIONS:-}
      CNP_CACHE_MEGABYTES: ${CNP_CACHE_MEGABYTES:-}
      CNP_CORS_ORIGINS: ${CNP_CORS_ORIGINS:-}
    ports:
      - ${CNP_BIND:-127.0.0.1}:${CNP_PORT:-8000}:8000
    networks: [default, store]
    depends_on:
      redis:
        condition: service_healthy
    stop_grace_period: 30s
    restart: unless-stopped

  redis:
    # No patch number, so that `docker compose pull` brings security fixes.
    image: redis:8.2-alpine
    command: >-
      redis-server --appendonly yes --requirepass ${REDIS_PASSWORD:-local-only}
      --maxmemory-policy noeviction --maxmemory ${REDIS_MAXMEMORY:-2gb}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:-local-only}
    networks: [store]
    volumes:
      - sessions:/data
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 2s
      retries: 60
    restart: unless-stopped

networks:
  # Only the service can reach Redis.
  store:
    internal: true

volumes:
  sessions:
