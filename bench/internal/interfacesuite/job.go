package interfacesuite

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// job is a row of the table: one thing to do through one interface.
type job struct {
	name, via string
	// Either the harness does it, or the worker.
	outside func(s *system, size int) step
	inside  func(size int) step
}

func viaClient(name string, open func(*system, int) step) job {
	return job{name: name, via: "Go client", outside: open}
}

func viaApp(name string, open func(int) step) job {
	return job{name: name, via: "server/app", inside: open}
}

func viaHTTP(name string, open func(*system, int) step) job {
	return job{name: name, via: "HTTP", outside: open}
}

func viaAPI(name string, open func(*system, int) step) job {
	return job{name: name, via: "HTTP API", outside: open}
}

func viaCLI(name string, open func(*system, int) step) job {
	return job{name: name, via: "CLI", outside: open}
}

// getting is a job that reads a path of the API.
func getting(name, path string) job {
	return viaAPI(name, func(s *system, _ int) step { return s.api(http.MethodGet, path, nil) })
}

// paging is a job that reads all pages of a listing, which must have a row for each unit of the size.
func paging(name, path, field string) job {
	return viaAPI(name, func(s *system, size int) step { return s.pages(path, field, size) })
}

// running is a job that runs commands, given without "weft".
func running(name string, lines ...string) job {
	return viaCLI(name, func(s *system, _ int) step {
		var all []step
		for _, line := range lines {
			all = append(all, s.weft(nil, strings.Fields(line)...))
		}
		return steps(all...)
	})
}

// listing is a job that reads a listing of the Go client.
func listing[Row any](name string, rows func(context.Context, *system) iter.Seq2[Row, error]) job {
	return viaClient(name, func(s *system, size int) step {
		return func(ctx context.Context) error {
			var count int
			for _, err := range rows(ctx, s) {
				if err != nil {
					return err
				}
				count++
			}
			return atLeast(count, size, "rows")
		}
	})
}

func (j job) timer(s *system, row string, size int) timer {
	if j.outside != nil {
		return j.outside(s, size).repeat
	}
	return func(ctx context.Context, times int) (time.Duration, error) {
		query := url.Values{"row": {row}, "size": {strconv.Itoa(size)}, "times": {strconv.Itoa(times)}}
		reply, err := s.exchange(ctx, http.MethodPost, s.URL(jobPath+"?"+query.Encode()), nil, nil)
		if err != nil {
			return 0, err
		}
		return time.ParseDuration(string(reply))
	}
}

func atLeast(got, want int, what string) error {
	if got < want {
		return fmt.Errorf("got %d %s, want %d", got, what, want)
	}
	return nil
}

// whole checks the answer of an echo.
func whole(size int) func([]byte, error) error {
	return func(answer []byte, err error) error {
		if err != nil {
			return err
		}
		return atLeast(len(answer), size, "bytes")
	}
}

// outcome drops the result of a call.
func outcome[T any](_ T, err error) error { return err }

// text returns so many bytes of UTF-8, few of them ASCII.
func text(size int) string {
	const sample = "größe-注文-ключ-"
	cut := strings.ToValidUTF8(strings.Repeat(sample, size/len(sample)+1)[:size], "")
	return cut + strings.Repeat("x", size-len(cut))
}

// numbered returns the names with a prefix and the numbers below count.
func numbered(prefix string, count int) []string {
	names := make([]string, count)
	for n := range names {
		names[n] = prefix + strconv.Itoa(n)
	}
	return names
}

// adding returns a way to grow that calls add for each new number, from several goroutines.
func adding(goroutines int, add func(ctx context.Context, s *system, n int) error) func(context.Context, *system, int, int) error {
	return func(ctx context.Context, s *system, from, to int) error {
		var taken atomic.Int64
		var failure atomic.Pointer[error]
		var all sync.WaitGroup
		for range goroutines {
			all.Go(func() {
				for n := from + int(taken.Add(1)) - 1; n < to && failure.Load() == nil; n = from + int(taken.Add(1)) - 1 {
					if err := add(ctx, s, n); err != nil {
						failure.CompareAndSwap(nil, &err)
					}
				}
			})
		}
		all.Wait()
		if err := failure.Load(); err != nil {
			return *err
		}
		return nil
	}
}

// declaring returns a way to grow by new workers, which declare so many of a kind.
func declaring(kind string) func(context.Context, *system, int, int) error {
	return func(ctx context.Context, s *system, _, to int) error {
		return s.weft(nil, "config", "set", "--app", appName, "env."+kind, strconv.Itoa(to))(ctx)
	}
}
