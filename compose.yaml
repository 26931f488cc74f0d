# Throwaway servers on loopback, for trying Millrace or running its tests: see docs/testing.md.
services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_HOST_AUTH_METHOD: trust
    ports: ['127.0.0.1:5432:5432']

  mariadb:
    image: mariadb:11.4
    environment:
      MARIADB_ALLOW_EMPTY_ROOT_PASSWORD: 'yes'
    ports: ['127.0.0.1:3306:3306']

  mysql:
    image: mysql:8.4
    environment:
      MYSQL_ALLOW_EMPTY_PASSWORD: 'yes'
    ports: ['127.0.0.1:3307:3306']

  # A replica set of one node. The health check starts the set.
  mongodb:
    image: mongo:8.0
    command: ['--replSet', 'rs0', '--bind_ip_all']
    ports: ['127.0.0.1:27017:27017']
    healthcheck:
      test:
        - CMD
        - mongosh
        - --quiet
        - --eval
        - "if (!db.hello().setName) rs.initiate({ _id: 'rs0', members: [{ _id: 0, host: '127.0.0.1:27017' }] }); quit(db.hello().isWritablePrimary ? 0 : 1)"
      interval: 2s
      retries: 30

  mongodb-standalone:
    image: mongo:8.0
    ports: ['127.0.0.1:27018:27017']

  rabbitmq:
    image: rabbitmq:4.2
    ports: ['127.0.0.1:5672:5672']
    healthcheck:
      test: ['CMD', 'gosu', 'rabbitmq', 'rabbitmq-diagnostics', '-q', 'check_port_connectivity']
      interval: 5s
      retries: 20
