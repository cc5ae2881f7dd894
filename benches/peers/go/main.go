// Command peer is the usual idempotent consumer, written with franz-go and rueidis: claim the key
// in Redis, call the gateway, store the result, reply, and only then commit the offset.
//
// It exists to be measured against payonce. It keeps no journal, and it stops at the first failure
// of a server, since a run with a failure does not count.
package main

import (
	"cmp"
	"context"
	"log"
	"os"
	"os/signal"
	"strconv"
	"syscall"
)

// Workers outnumber the calls, so that those waiting for Redis leave no call unused.
const workersPerCall = 4

func main() {
	concurrency, err := strconv.Atoi(cmp.Or(os.Getenv("PEER_CONCURRENCY"), "256"))
	if err != nil || concurrency < 1 {
		log.Fatal("PEER_CONCURRENCY must be a positive whole number")
	}
	store, err := newStore(required("PEER_REDIS"))
	check("connect to Redis", err)
	gateway, err := newGateway(required("PEER_GATEWAY_URL"), concurrency, os.Getenv("PEER_HTTP2") == "true")
	check("read PEER_GATEWAY_URL", err)
	consumer, err := newConsumer(kafkaSettings{
		brokers:  required("PEER_BROKERS"),
		group:    required("PEER_GROUP"),
		commands: required("PEER_COMMANDS"),
		replies:  required("PEER_REPLIES"),
	})
	check("set up Kafka", err)

	for range workersPerCall * concurrency {
		payer := payer{store: store, gateway: gateway}
		go consumer.lanes.work(func(delivery *delivery) {
			reply, replayed, err := payer.pay(delivery.record.Value)
			check("handle a command", err)
			consumer.reply(delivery, reply, replayed)
		})
	}

	running, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	consumer.run(running)
}

func required(name string) string {
	value := os.Getenv(name)
	if value == "" {
		log.Fatalf("%s is not set", name)
	}
	return value
}

func check(action string, err error) {
	if err != nil {
		log.Fatalf("could not %s: %v", action, err)
	}
}
