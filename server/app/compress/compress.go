// Package compress gives an application zstd and gzip replies:
//
//	app.ListenAndServe(addr, compress.Handler(mux, compress.Options{}))
//
// It is plain middleware, so it works the same under Weft and alone. It is a
// package of its own so that other applications do not link the encoders.
package compress

import (
	"cmp"
	"net/http"
	"strings"
)

const (
	// Less than this fits one packet anyway.
	defaultMinBytes = 1024
	// maxMinBytes bounds what is held back of each reply.
	maxMinBytes = 1 << 20
	// An encoder takes about 1 MiB.
	defaultMaxEncoders = 256
)

// Options says which replies are compressed. The zero value suits most applications.
type Options struct {
	// MinBytes is the size of the smallest body to compress: 1,024 by default, and 1 MiB at most.
	MinBytes int
	// MaxEncoders is how many replies are compressed at a time: 256 by default. Further ones go out
	// as they are. A stream, which may keep its encoder for hours, gets one only while half are free.
	MaxEncoders int
	// Types picks by the media type, in lower case and without parameters. The default is Compressible.
	Types func(mediaType string) bool
}

// Handler compresses the replies of next, or of http.DefaultServeMux if that is nil, for the
// clients that accept it. It panics if an option is out of range.
func Handler(next http.Handler, options Options) http.Handler {
	if options.MinBytes < 0 || options.MinBytes > maxMinBytes || options.MaxEncoders < 0 {
		panic("weft: the options of compression: MinBytes must be from 0 to 1 MiB, and MaxEncoders must not be negative")
	}
	h := &handler{next: next, minBytes: cmp.Or(options.MinBytes, defaultMinBytes), types: options.Types}
	h.encoders.limit = int64(cmp.Or(options.MaxEncoders, defaultMaxEncoders))
	if next == nil {
		h.next = http.DefaultServeMux
	}
	if h.types == nil {
		h.types = Compressible
	}
	return h
}

// Compressible reports whether a media type is text, or a binary format known to shrink.
func Compressible(mediaType string) bool {
	switch mediaType {
	case "application/json", "application/x-ndjson", "application/ndjson", "application/jsonl", "application/json-seq",
		"application/javascript", "application/x-javascript", "application/xml", "application/yaml", "application/toml",
		"application/sql", "application/rtf", "application/openmetrics-text", "application/x-www-form-urlencoded",
		"application/wasm", "application/protobuf", "application/x-protobuf", "application/cbor", "application/msgpack",
		"application/x-tar", "font/ttf", "font/otf", "image/bmp", "image/x-icon", "image/vnd.microsoft.icon":
		return true
	}
	_, syntax, _ := strings.Cut(mediaType, "+")
	return strings.HasPrefix(mediaType, "text/") || syntax == "json" || syntax == "xml" || syntax == "yaml"
}

type handler struct {
	next     http.Handler
	minBytes int
	types    func(string) bool
	encoders encoders
}

func (h *handler) ServeHTTP(to http.ResponseWriter, r *http.Request) {
	w := &writer{ResponseWriter: to, handler: h, isHead: r.Method == http.MethodHead}
	if !lists(r.Header["Cache-Control"], noTransform) {
		w.coding = negotiate(r.Header["Accept-Encoding"])
	}
	w.revalidated = unmarkConditions(r, w.coding)
	defer w.release()
	h.next.ServeHTTP(w, r)
	w.finish()
}

func (h *handler) takes(contentType string) bool {
	mediaType, _, _ := strings.Cut(contentType, ";")
	return h.types(strings.ToLower(strings.TrimSpace(mediaType)))
}
