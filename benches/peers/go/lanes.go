package main

import "sync"

// A lane is the deliveries with one record key in one partition. They run in order.
type lane struct {
	partition int32
	key       string
}

type lanes struct {
	// The first delivery of each lane that no worker has taken yet.
	ready chan *delivery
	mutex sync.Mutex
	last  map[lane]*delivery
}

func newLanes(capacity int) *lanes {
	return &lanes{ready: make(chan *delivery, capacity), last: make(map[lane]*delivery, capacity)}
}

func laneOf(d *delivery) lane {
	return lane{d.record.Partition, string(d.record.Key)}
}

// add never blocks, as the caller keeps the number of open deliveries within the capacity.
func (l *lanes) add(deliveries []delivery) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for index := range deliveries {
		d := &deliveries[index]
		if d.record.Key == nil {
			l.ready <- d
			continue
		}
		lane := laneOf(d)
		if previous := l.last[lane]; previous != nil {
			previous.next = d
		} else {
			l.ready <- d
		}
		l.last[lane] = d
	}
}

// work stays with a lane until it is empty, which spares a hot key a hand-over for each command.
func (l *lanes) work(handle func(*delivery)) {
	for first := range l.ready {
		for d := first; d != nil; d = l.after(d) {
			handle(d)
		}
	}
}

func (l *lanes) after(d *delivery) *delivery {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if d.next == nil {
		delete(l.last, laneOf(d))
	}
	return d.next
}
