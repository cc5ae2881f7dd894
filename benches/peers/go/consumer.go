package main

import (
	"context"
	"fmt"
	"log"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"
)

const (
	// The most deliveries between the poll and the acknowledgement of their replies.
	windowRecords = 8192
	pollRecords   = 512
)

type kafkaSettings struct {
	brokers, group, commands, replies string
}

// A batch is consecutive records of one partition, whose offsets are committed together.
type batch struct {
	deliveries []delivery
	unanswered sync.WaitGroup
	// One callback serves all the batch's replies.
	acknowledged func(*kgo.Record, error)
}

type delivery struct {
	record *kgo.Record
	batch  *batch
	// The next delivery in the same lane.
	next *delivery
}

type consumer struct {
	client  *kgo.Client
	lanes   *lanes
	window  *semaphore.Weighted
	batches chan *batch
}

func newConsumer(settings kafkaSettings) (*consumer, error) {
	c := &consumer{
		lanes:   newLanes(windowRecords),
		window:  semaphore.NewWeighted(windowRecords),
		batches: make(chan *batch, windowRecords),
	}
	announce := sync.OnceFunc(func() { fmt.Println("ready") })
	var err error
	c.client, err = kgo.NewClient(
		kgo.SeedBrokers(strings.Split(settings.brokers, ",")...),
		kgo.ConsumerGroup(settings.group),
		kgo.ConsumeTopics(settings.commands),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.AutoCommitMarks(),
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { announce() }),
		kgo.OnPartitionsRevoked(c.drain),
		// The producer is idempotent by default.
		kgo.DefaultProduceTopic(settings.replies),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.ProducerLinger(time.Millisecond),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.MaxBufferedRecords(windowRecords),
	)
	return c, err
}

// run feeds the lanes until the context ends, then finishes what it has begun.
func (c *consumer) run(running context.Context) {
	defer c.client.CloseAllowingRebalance()
	go c.markAnswered()
	for running.Err() == nil {
		fetches := c.client.PollRecords(running, pollRecords)
		fetches.EachPartition(func(partition kgo.FetchTopicPartition) {
			if partition.Err != nil && running.Err() == nil {
				log.Printf("could not fetch commands: %v", partition.Err)
			}
			if len(partition.Records) > 0 {
				c.admit(partition.Records)
			}
		})
		c.client.AllowRebalance()
	}
}

func (c *consumer) admit(records []*kgo.Record) {
	check("wait for room", c.window.Acquire(context.Background(), int64(len(records))))
	b := &batch{deliveries: make([]delivery, len(records))}
	b.acknowledged = func(_ *kgo.Record, err error) {
		check("publish a reply", err)
		b.unanswered.Done()
	}
	b.unanswered.Add(len(records))
	for index, record := range records {
		b.deliveries[index] = delivery{record: record, batch: b}
	}
	c.batches <- b
	c.lanes.add(b.deliveries)
}

// markAnswered takes batches in the order of polling, so no commit passes an unanswered record.
func (c *consumer) markAnswered() {
	for b := range c.batches {
		b.unanswered.Wait()
		c.client.MarkCommitRecords(b.deliveries[len(b.deliveries)-1].record)
		c.window.Release(int64(len(b.deliveries)))
	}
}

// drain answers and commits all that was polled, before partitions go to another member.
func (c *consumer) drain(ctx context.Context, client *kgo.Client, _ map[string][]int32) {
	check("finish the open commands", c.window.Acquire(ctx, windowRecords))
	defer c.window.Release(windowRecords)
	check("commit offsets", client.CommitMarkedOffsets(ctx))
}

func (c *consumer) reply(to *delivery, value []byte, replayed bool) {
	// The record, its headers and their text share one allocation.
	reply := new(struct {
		record  kgo.Record
		headers [2]kgo.RecordHeader
		text    [64]byte
	})
	flag := strconv.AppendBool(reply.text[:0], replayed)
	source := append(flag[len(flag):], to.record.Topic...)
	source = strconv.AppendInt(append(source, '/'), int64(to.record.Partition), 10)
	source = strconv.AppendInt(append(source, '/'), to.record.Offset, 10)
	reply.headers[0] = kgo.RecordHeader{Key: "idempotent-replayed", Value: flag}
	reply.headers[1] = kgo.RecordHeader{Key: "payonce-source", Value: source}
	reply.record = kgo.Record{Key: to.record.Key, Value: value, Headers: reply.headers[:]}
	c.client.Produce(context.Background(), &reply.record, to.batch.acknowledged)
}
