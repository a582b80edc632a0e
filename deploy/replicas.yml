# Several replicas behind nginx:
#   docker compose -f docker-compose.yml -f deploy/replicas.yml up --build
services:
  cnpserve:
    ports: !reset []
    deploy:
      replicas: ${CNP_REPLICAS:-3}

  proxy:
    image: nginx:stable-alpine
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/conf.d/default.conf:ro
    ports:
      - ${CNP_BIND:-127.0.0.1}:${CNP_PORT:-8000}:8080
    depends_on:
      cnpserve:
        condition: service_healthy
    restart: unless-stopped
