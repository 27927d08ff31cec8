services:
  postgres:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      POSTGRES_DB: solid
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD to the password for the superuser}
    ports:
      - "127.0.0.1:${POSTGRES_PORT:-5432}:5432"
    volumes:
      - data:/var/lib/postgresql
    # A parallel HNSW build keeps its graph in shared memory, of which Docker gives 64 MB by default.
    shm_size: 1gb
    healthcheck:
      # Over TCP, since the temporary server that runs the first-start scripts answers on the socket.
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=postgres", "--dbname=solid"]
      interval: 5s
      timeout: 3s
      retries: 12
    restart: unless-stopped

volumes:
  data:
