# Redis for development. There is no password, so every port is published on 127.0.0.1 only.
#
#   docker compose up -d                      redis://127.0.0.1:6379
#   docker compose --profile cluster up -d    redis+cluster://127.0.0.1:7001
#   docker compose --profile sentinel up -d   redis+sentinel://127.0.0.1:26379/cogstate
#
# Cluster nodes and sentinels tell a client where to connect next. So the containers of a profile
# share one network stack, and its ports are published under their own numbers: 127.0.0.1:PORT
# then means the same server on the host as inside.
name: cogstate

x-redis: &redis
  image: redis:8
  user: redis
  working_dir: /data

x-cluster-node: &cluster-node
  <<: *redis
  profiles: [cluster]
  network_mode: service:cluster
  command:
    - sh
    - -c
    - >-
      exec redis-server --port $$PORT --protected-mode no
      --appendonly yes --maxmemory-policy noeviction
      --cluster-enabled yes --cluster-announce-ip 127.0.0.1

# A failover rewrites the configuration files, so they live in the volumes.
x-watched-node: &watched-node
  <<: *redis
  profiles: [sentinel]
  network_mode: service:sentinel
  command:
    - sh
    - -c
    - >-
      test -f redis.conf || echo "$$FIRST_ROLE" > redis.conf;
      exec redis-server redis.conf --port $$PORT --protected-mode no
      --appendonly yes --maxmemory-policy noeviction --replica-announce-ip 127.0.0.1

x-sentinel: &sentinel
  <<: *redis
  profiles: [sentinel]
  network_mode: service:sentinel
  command:
    - sh
    - -c
    - >-
      test -f sentinel.conf || printf 'sentinel %s\n' 'monitor cogstate 127.0.0.1 6380 2'
      'down-after-milliseconds cogstate 3000' 'failover-timeout cogstate 10000' > sentinel.conf;
      exec redis-server sentinel.conf --sentinel --port $$PORT --protected-mode no

x-health: &health
  interval: 2s
  timeout: 3s
  retries: 30

services:
  redis:
    <<: *redis
    command: redis-server --port 6379 --protected-mode no --appendonly yes --maxmemory-policy noeviction
    ports: ["127.0.0.1:6379:6379"]
    volumes: [redis:/data]
    healthcheck:
      <<: *health
      test: redis-cli -p 6379 ping | grep -q PONG

  # Holds the cluster's network, and joins the nodes on their first start.
  cluster:
    <<: *redis
    profiles: [cluster]
    init: true
    command:
      - sh
      - -c
      - >-
        until redis-cli -p 7001 cluster info | grep -q cluster_slots_assigned:16384; do
        redis-cli --cluster create 127.0.0.1:7001 127.0.0.1:7002 127.0.0.1:7003 --cluster-yes;
        sleep 1; done;
        exec tail -f /dev/null
    ports: ["127.0.0.1:7001:7001", "127.0.0.1:7002:7002", "127.0.0.1:7003:7003"]
    healthcheck:
      <<: *health
      test: >-
        for port in 7001 7002 7003; do
        redis-cli -p $$port cluster info | grep -q cluster_state:ok || exit 1; done
  cluster-1:
    <<: *cluster-node
    environment: { PORT: 7001 }
    volumes: [cluster-1:/data]
  cluster-2:
    <<: *cluster-node
    environment: { PORT: 7002 }
    volumes: [cluster-2:/data]
  cluster-3:
    <<: *cluster-node
    environment: { PORT: 7003 }
    volumes: [cluster-3:/data]

  # Holds the group's network, so that any of its servers can be stopped to try a failover.
  sentinel:
    <<: *redis
    profiles: [sentinel]
    init: true
    command: tail -f /dev/null
    ports:
      - 127.0.0.1:6380:6380
      - 127.0.0.1:6381:6381
      - 127.0.0.1:26379:26379
      - 127.0.0.1:26380:26380
      - 127.0.0.1:26381:26381
    healthcheck:
      <<: *health
      test: redis-cli -p 26379 sentinel ckquorum cogstate | grep -q ^OK
  watched-1:
    <<: *watched-node
    environment: { PORT: 6380 }
    volumes: [watched-1:/data]
  watched-2:
    <<: *watched-node
    environment: { PORT: 6381, FIRST_ROLE: replicaof 127.0.0.1 6380 }
    volumes: [watched-2:/data]
  sentinel-1:
    <<: *sentinel
    environment: { PORT: 26379 }
    volumes: [sentinel-1:/data]
  sentinel-2:
    <<: *sentinel
    environment: { PORT: 26380 }
    volumes: [sentinel-2:/data]
  sentinel-3:
    <<: *sentinel
    environment: { PORT: 26381 }
    volumes: [sentinel-3:/data]

volumes:
  redis:
  cluster-1:
  cluster-2:
  cluster-3:
  watched-1:
  watched-2:
  sentinel-1:
  sentinel-2:
  sentinel-3:
