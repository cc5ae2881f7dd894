package main

import (
	"context"
	"net"
	"runtime"
	"sync"
)

// A coalescingConn joins concurrent writes into one system call. Without it, net/http makes two
// for each HTTP/2 request. The limit on calls in flight bounds its buffer.
type coalescingConn struct {
	net.Conn
	mutex    sync.Mutex
	pending  []byte
	spare    []byte
	flushing bool
}

func dialCoalescing(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &coalescingConn{Conn: conn}, nil
}

func (c *coalescingConn) Write(data []byte) (int, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.pending = append(c.pending, data...)
	if !c.flushing {
		c.flushing = true
		go c.flush()
	}
	return len(data), nil
}

func (c *coalescingConn) flush() {
	for {
		// Lets the other requests that are ready join this write.
		runtime.Gosched()
		c.mutex.Lock()
		data := c.pending
		c.pending, c.spare, c.flushing = c.spare[:0], data, len(data) > 0
		c.mutex.Unlock()
		if len(data) == 0 {
			return
		}
		if _, err := c.Conn.Write(data); err != nil {
			// The client's reader then fails the open calls.
			c.Close()
			return
		}
	}
}
