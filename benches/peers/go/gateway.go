package main

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/valyala/fasthttp"
)

const gatewayTimeout = 30 * time.Second

// A transport posts a command, and writes the answer's body to the buffer.
type transport func(key string, command []byte, answer *bytes.Buffer) (status int, err error)

type gateway struct {
	calls chan struct{}
	send  transport
}

func newGateway(address string, concurrency int, http2 bool) (gateway, error) {
	target, err := url.Parse(address)
	if err != nil {
		return gateway{}, err
	}
	g := gateway{calls: make(chan struct{}, concurrency)}
	if http2 {
		g.send = overHTTP2(target)
	} else {
		g.send = overHTTP1(target, concurrency)
	}
	return g, nil
}

func (g gateway) post(key string, command []byte, answer *bytes.Buffer) (int, error) {
	g.calls <- struct{}{}
	defer func() { <-g.calls }()
	answer.Reset()
	return g.send(key, command, answer)
}

func overHTTP1(target *url.URL, concurrency int) transport {
	client := &fasthttp.HostClient{
		Addr:                          target.Host,
		MaxConns:                      concurrency,
		MaxConnWaitTimeout:            gatewayTimeout,
		MaxIdemponentCallAttempts:     1,
		ReadTimeout:                   gatewayTimeout,
		WriteBufferSize:               16 << 10, // A large command still leaves in one write.
		NoDefaultUserAgentHeader:      true,
		DisableHeaderNamesNormalizing: true,
		DisablePathNormalizing:        true,
	}
	address := target.String()
	return func(key string, command []byte, answer *bytes.Buffer) (int, error) {
		request, response := fasthttp.AcquireRequest(), fasthttp.AcquireResponse()
		defer fasthttp.ReleaseRequest(request)
		defer fasthttp.ReleaseResponse(response)
		request.SetRequestURI(address)
		request.Header.SetMethod(fasthttp.MethodPost)
		request.Header.SetContentType("application/json")
		request.Header.Set("Idempotency-Key", key)
		request.SetBodyRaw(command)
		if err := client.Do(request, response); err != nil {
			return 0, err
		}
		return response.StatusCode(), response.BodyWriteTo(answer)
	}
}

// fasthttp does not speak HTTP/2.
func overHTTP2(target *url.URL) transport {
	client := &http.Transport{
		Protocols:             new(http.Protocols),
		MaxConnsPerHost:       1,
		DialContext:           dialCoalescing,
		ResponseHeaderTimeout: gatewayTimeout,
		DisableCompression:    true,
		// No key is sent twice, so a table of headers would only churn. Zero means the default.
		HTTP2: &http.HTTP2Config{MaxEncoderHeaderTableSize: 1},
	}
	client.Protocols.SetUnencryptedHTTP2(true)
	contentType := []string{"application/json"}
	return func(key string, command []byte, answer *bytes.Buffer) (int, error) {
		body := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(command)), nil }
		request := &http.Request{
			Method:        http.MethodPost,
			URL:           target,
			Header:        http.Header{"Content-Type": contentType, "Idempotency-Key": {key}, "User-Agent": nil},
			ContentLength: int64(len(command)),
			// Lets the client send again a stream that the server refused.
			GetBody: body,
		}
		request.Body, _ = body()
		response, err := client.RoundTrip(request)
		if err != nil {
			return 0, err
		}
		defer response.Body.Close()
		_, err = answer.ReadFrom(response.Body)
		return response.StatusCode, err
	}
}
