# A stack to try payonce on. It has one broker and no passwords, so its ports stay on loopback.
name: payonce

x-payonce: &payonce
  build:
    context: ..
    dockerfile: docker/Dockerfile
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      retries: 12

  redis:
    image: redis:8
    # No persistence: the journal in Kafka is what remembers.
    command: [redis-server, --maxmemory-policy, noeviction, --save, ""]
    ports: ["127.0.0.1:6379:6379"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s

  sandbox:
    <<: *payonce
    command: [sandbox, --listen, "0.0.0.0:8900", --ledger, /var/lib/payonce/ledger.jsonl]
    ports: ["127.0.0.1:8900:8900"]
    volumes: ["ledger:/var/lib/payonce"]

  worker:
    <<: *payonce
    command: [run]
    deploy:
      replicas: 2
    environment:
      PAYONCE_KAFKA__BROKERS: kafka:19092
      PAYONCE_REDIS__URL: redis://redis:6379
      PAYONCE_GATEWAY__URL: http://sandbox:8900/payments
      PAYONCE_ADMIN__LISTEN: 0.0.0.0:9464
    depends_on:
      kafka: { condition: service_healthy }
      redis: { condition: service_healthy }
      sandbox: { condition: service_started }
    restart: on-failure
    # Longer than shutdown_grace, so that calls in flight end before Docker kills the worker.
    stop_grace_period: 50s

volumes:
  kafka:
  ledger:
