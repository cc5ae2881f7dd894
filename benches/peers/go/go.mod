module payonce/benches/peers/go

go 1.27.0

require (
	github.com/goccy/go-json v0.12.0
	github.com/redis/rueidis v1.0.80
	github.com/twmb/franz-go v1.22.6
	github.com/valyala/fasthttp v1.80.0
	golang.org/x/sync v0.25.0
)

require (
	github.com/klauspost/compress v1.21.0 // indirect
	github.com/molecule-man/go-brrr v1.3.1 // indirect
	github.com/pierrec/lz4/v4 v4.2.1 // indirect
	github.com/twmb/franz-go/pkg/kmsg v1.15.3 // indirect
	github.com/valyala/bytebufferpool v1.0.0 // indirect
	golang.org/x/sys v0.51.0 // indirect
)
