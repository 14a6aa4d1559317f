package interfacesuite

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"
)

// piece is what a stream flushes at a time.
const piece = "data: an event of a few bytes\n\n"

func httpOperations() []operation {
	return []operation{
		{unit: "bytes", sizes: [...]int{13, 100_003, 1_000_030}, jobs: []job{
			viaHTTP("Echo a body", func(s *system, size int) step { return s.visit("/", nil, make([]byte, size), size) }),
			viaHTTP("Echo a chunked body", func(s *system, size int) step {
				body := make([]byte, size)
				return func(ctx context.Context) error {
					return whole(size)(s.exchange(ctx, http.MethodPost, s.URL("/"), nil, io.MultiReader(bytes.NewReader(body))))
				}
			}),
		}},
		{unit: "bytes", sizes: [...]int{10, 1000, 10_000}, jobs: []job{
			viaHTTP("Request a non-ASCII path", func(s *system, size int) step { return s.visit("/"+url.PathEscape(text(size)), nil, nil, 0) }),
		}},
		{unit: "headers", sizes: [...]int{3, 50, 500}, jobs: []job{
			viaHTTP("Request", func(s *system, size int) step {
				header := http.Header{}
				for _, name := range numbered("x-field-", size) {
					header[name] = []string{"some value"}
				}
				return s.visit("/", header, nil, 0)
			}),
			viaHTTP("Reply", func(s *system, size int) step { return s.visit(headersPath+strconv.Itoa(size), nil, nil, 0) }),
		}},
		{unit: "flushes", sizes: [...]int{1, 100, 1000}, jobs: []job{
			viaHTTP("Stream", func(s *system, size int) step {
				return s.visit(piecesPath+strconv.Itoa(size), nil, nil, size*len(piece))
			}),
		}},
		{unit: "routes", sizes: [...]int{1, 100, 1000}, grow: func(ctx context.Context, s *system, _, to int) error { return s.route("/shop", to)(ctx) }, jobs: []job{
			viaHTTP("Request", func(s *system, _ int) step { return s.visit("/shop0/cart", nil, nil, 0) }),
			viaCLI("Change the routes twice", func(s *system, size int) step { return steps(s.route("/blog", size), s.route("/shop", size)) }),
		}},
	}
}

func (s *system) route(prefix string, count int) step {
	return s.weft(nil, append([]string{"config", "set", "--app", appName, "routes"}, numbered(prefix, count)...)...)
}

func queueOperations() []operation {
	return []operation{
		{unit: "queues", sizes: [...]int{1, 25, 250}, grow: declaring(queuesKind), jobs: []job{
			viaHTTP("Request", func(s *system, _ int) step { return s.visit("/queue0", nil, nil, 0) }),
			getting("List queues", "/v1/queues"), running("List queues", "queues"),
			viaAPI("Hold and release", func(s *system, _ int) step {
				return steps(s.api(http.MethodPost, "/v1/queues/queue0/hold", object{"at": "exit"}), s.api(http.MethodPost, "/v1/queues/queue0/release", nil))
			}),
			running("Hold and release", "queue hold queue0 --at exit", "queue release queue0"),
			running("Resize twice", "queue set queue0 --parallel 5", "queue set queue0 --parallel 6"),
			running("List requests", "requests"),
			getting("Read metrics", "/metrics"),
		}},
		{unit: "routes of a queue", sizes: [...]int{1, 400, 4000}, grow: declaring(queueRoutesKind), jobs: []job{
			viaHTTP("Request", func(s *system, _ int) step { return s.visit("/reports/0/daily", nil, nil, 0) }),
			running("Restart the workers", "restart "+appName),
		}},
	}
}
