package main

import (
	"context"
	"time"

	"github.com/redis/rueidis"
)

const (
	keyPrefix  = "p:"
	inProgress = "?"
	// Longer than the wait for a free call and the call itself.
	lease       = (workersPerCall + 1) * gatewayTimeout
	retention   = 96 * time.Hour
	longestWait = 50 * time.Millisecond
)

// A store holds for each key either inProgress, or the payment's fingerprint and then its reply.
type store struct {
	client rueidis.Client
}

func newStore(address string) (store, error) {
	client, err := rueidis.NewClient(rueidis.ClientOption{
		InitAddress:       []string{address},
		ForceSingleClient: true,
		DisableCache:      true,
		// One connection makes the longest pipelines, and so the fewest system calls.
		PipelineMultiplex: -1,
		MaxFlushDelay:     100 * time.Microsecond,
		RingScaleEachConn: 12,
	})
	return store{client}, err
}

// claim returns the key's final value, or nil if the key is now the caller's to charge.
// It waits while another delivery holds the key.
func (s store) claim(key string) ([]byte, error) {
	for wait := time.Millisecond; ; wait = min(2*wait, longestWait) {
		set := s.client.B().Set().Key(key).Value(inProgress).Nx().Get().Px(lease).Build()
		stored, err := s.client.Do(context.Background(), set).AsBytes()
		if rueidis.IsRedisNil(err) {
			return nil, nil
		}
		if err != nil || string(stored) != inProgress {
			return stored, err
		}
		time.Sleep(wait)
	}
}

func (s store) finish(key string, final []byte) error {
	set := s.client.B().Set().Key(key).Value(rueidis.BinaryString(final)).Ex(retention).Build()
	return s.client.Do(context.Background(), set).Error()
}
