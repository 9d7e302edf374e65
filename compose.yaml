# A cluster on one Docker host. docs/guides/cluster.md says how to start it.
name: pagefault

x-node: &node
  build: .
  init: true
  restart: unless-stopped
  # A node gives the turns that are under way 20 seconds to end, and open requests 20 more.
  stop_grace_period: 45s
  volumes:
    - models:/home/pagefault/.cache
  depends_on:
    postgres: { condition: service_healthy }
    chroma: { condition: service_healthy }
    temporal: { condition: service_healthy }

x-settings: &settings
  PAGEFAULT_DATABASE_URL: postgresql://pagefault@postgres/pagefault
  PGPASSWORD: &password ${POSTGRES_PASSWORD:?set it to a secret of your own}
  PAGEFAULT_CHROMA_URL: http://chroma:8000
  PAGEFAULT_TEMPORAL_ADDRESS: temporal:7233
  # These are passed on if they are set.
  PAGEFAULT_MODEL:
  PAGEFAULT_API_KEY:
  PAGEFAULT_EMBEDDER:
  PAGEFAULT_EMBEDDER_URL:
  PAGEFAULT_TRANSCRIBER:
  PAGEFAULT_TRANSCRIBER_URL:
  ANTHROPIC_API_KEY:
  ANTHROPIC_BASE_URL:
  OPENAI_API_KEY:
  OPENAI_BASE_URL:

x-checked: &checked
  interval: 10s
  timeout: 5s
  start_period: 60s

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    command: [postgres, --max_connections=300]
    environment:
      POSTGRES_USER: pagefault
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *checked
      # Over TCP, since a first start answers on its socket before it is ready.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=pagefault]

  # From our own image, so that the server is of its clients' version and does not run as root.
  chroma:
    build: .
    init: true
    restart: unless-stopped
    entrypoint: [chroma, run, --path=/data, --host=0.0.0.0, --port=8000]
    environment:
      ANONYMIZED_TELEMETRY: "False"
    volumes:
      - chroma:/data
    healthcheck:
      <<: *checked
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.urlopen("http://127.0.0.1:8000/api/v2/heartbeat")

  # Temporal's development server. It holds nothing that cannot be found again in PostgreSQL.
  temporal:
    image: temporalio/temporal:1.7.0
    restart: unless-stopped
    command:
      - server
      - start-dev
      - --ip=0.0.0.0
      - --headless
      - --db-filename=/home/temporal/data.db
      - --sqlite-pragma=journal_mode=WAL
      - --dynamic-config-value=matching.useNewMatcher=true
      - --dynamic-config-value=matching.enableFairness=true
      - --dynamic-config-value=frontend.enableServerVersionCheck=false
    volumes:
      - temporal:/home/temporal
    healthcheck:
      <<: *checked
      test: [CMD, temporal, operator, cluster, health, --address=127.0.0.1:7233]

  worker:
    <<: *node
    command: [worker, --threads=32]
    environment: *settings
    deploy:
      replicas: 2

  serve:
    <<: *node
    environment:
      <<: *settings
      PAGEFAULT_TOKEN: ${PAGEFAULT_TOKEN:?set it to a secret of your own}
    ports:
      - 127.0.0.1:8283:8283
    healthcheck:
      <<: *checked
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.urlopen("http://127.0.0.1:8283/v1/health/")

volumes:
  postgres:
  chroma:
  temporal:
  models:
