package compress

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"pgregory.net/rapid"

	"github.com/weft/weft/internal/testenv"
)

var (
	codings = []string{"zstd", "gzip"}
	page    = string(orders(5000))
)

// orders returns JSON of about that size, with the variety of real records.
func orders(size int) []byte {
	random, out := rand.New(rand.NewPCG(1, 2)), []byte("[")
	for id := 1; len(out) < size; id++ {
		out = fmt.Appendf(out, `{"id":%d,"customer":"c-%06x","state":%q,"cents":%d,"placed":"2026-%02d-%02dT%02d:%02d:00Z"},`, id, random.IntN(1<<24),
			[]string{"open", "paid", "shipped"}[random.IntN(3)], random.IntN(1e5), 1+random.IntN(12), 1+random.IntN(28), random.IntN(24), random.IntN(60))
	}
	out[len(out)-1] = ']'
	return out
}

func serve(t *testing.T, options Options, handle http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(Handler(handle, options))
	server.Client().Transport.(*http.Transport).DisableCompression = true
	t.Cleanup(server.Close)
	return server
}

// reply has a body that is decoded as it is read.
type reply struct {
	*http.Response
	t *testing.T
}

// ask takes fields as "Name: value".
func ask(t *testing.T, server *httptest.Server, method, path string, fields ...string) reply {
	t.Helper()
	request := testenv.Must(http.NewRequestWithContext(t.Context(), method, server.URL+path, nil))
	for _, field := range fields {
		name, value, _ := strings.Cut(field, ": ")
		request.Header.Add(name, value)
	}
	response, err := server.Client().Do(request) //nolint:bodyclose // the context ends it
	testenv.Check(t, err)
	return reply{response, t}
}

func decoder(coding string, body io.Reader) (io.Reader, error) {
	switch coding {
	case "zstd":
		return zstd.NewReader(body, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20))
	case "gzip":
		return gzip.NewReader(body)
	}
	return body, nil
}

func decode(coding string, body io.Reader) (string, error) {
	decoded, err := decoder(coding, body)
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(decoded)
	return string(text), err
}

func (r reply) expect(status int, body string, fields ...string) {
	r.t.Helper()
	got, err := decode(r.Header.Get("Content-Encoding"), r.Body)
	if r.Request.Method != http.MethodHead && (err != nil || got != body) || r.StatusCode != status {
		r.t.Errorf("%d with %d bytes and %v, want %d with %d", r.StatusCode, len(got), err, status, len(body))
	}
	for _, field := range fields {
		if name, want, _ := strings.Cut(field, ": "); strings.Join(r.Header.Values(name), ", ") != want {
			r.t.Errorf("%s is %q, want %q", name, r.Header.Values(name), want)
		}
	}
}

func TestNegotiation(t *testing.T) {
	for accept, want := range map[string]*coding{
		"": nil, "br": nil, "identity": nil, "gzip;q=0": nil, "*;q=0": nil, "gzip;q=NaN": nil, "gzip;q=": nil, "gzipped": nil,
		"gzip;q=0.5, identity": nil, "*, gzip;q=0.000, zstd;q=0": nil,
		"gzip": gzipCoding, "GZip ; Q=0.001": gzipCoding, "x-gzip": gzipCoding, "*": gzipCoding, "zstd;q=0.4, gzip;q=0.5": gzipCoding,
		"zstd;q=0, *": gzipCoding, "identity;q=0, gzip": gzipCoding, ",,gzip,": gzipCoding,
		"gzip, deflate, br, zstd": zstdCoding, "gzip;q=0, *": zstdCoding, "gzip\nzstd": zstdCoding, "zstd, identity": zstdCoding,
	} {
		if got := negotiate(strings.Split(accept, "\n")); got != want {
			t.Errorf("%q: got %+v", accept, got)
		}
	}
}

func FuzzNegotiate(f *testing.F) {
	f.Add("gzip;q=0.5, zstd;q=1e-9, *")
	f.Fuzz(func(t *testing.T, accept string) {
		if c := negotiate([]string{accept}); c != nil && !strings.Contains(strings.ToLower(accept), c.name) && !strings.Contains(accept, "*") {
			t.Errorf("%q gets %s", accept, c.name)
		}
		if c := negotiate([]string{accept, "gzip;q=0, zstd;q=0"}); c != nil {
			t.Errorf("%q overrides a refusal of %s", accept, c.name)
		}
	})
}

func TestWhatIsCompressed(t *testing.T) {
	const png = "\x89PNG\r\n\x1a\n"
	for name, c := range map[string]struct {
		field, body string
		status      int
		want        []string // none for a reply that is left alone
	}{
		"JSON":         {"Content-Type: Application/Problem+JSON; charset=utf-8", page, 404, []string{"Content-Encoding: zstd"}},
		"sniffed":      {"", "<html>" + page, 200, []string{"Content-Encoding: zstd", "Content-Type: text/html; charset=utf-8"}},
		"own Vary":     {"Vary: Origin", page, 200, []string{"Content-Encoding: zstd", "Vary: Origin, Accept-Encoding"}},
		"weak tag":     {`Etag: W/"1"`, page, 200, []string{"Content-Encoding: zstd", `Etag: W/"1"`}},
		"small":        {"", page[:1023], 200, nil},
		"image":        {"Content-Type: image/webp", page, 200, nil},
		"sniffed PNG":  {"", png + page, 200, nil},
		"encoded":      {"Content-Encoding: br", page, 200, []string{"Content-Encoding: br"}},
		"no-transform": {"Cache-Control: public, No-Transform", page, 200, nil},
		"digest":       {"Content-Digest: sha-256=:AA==:", page, 200, nil},
		"older digest": {"Content-MD5: AA==", page, 200, nil},
		"204":          {"Content-Type: text/plain", "", 204, nil},
		"304":          {"", "", 304, nil},
	} {
		t.Run(name, func(t *testing.T) {
			server := serve(t, Options{}, func(w http.ResponseWriter, _ *http.Request) {
				if name, value, found := strings.Cut(c.field, ": "); found {
					w.Header().Set(name, value)
				}
				w.WriteHeader(c.status)
				_, _ = io.WriteString(w, c.body[:min(len(c.body), 3)])
				_, _ = io.WriteString(w, c.body[min(len(c.body), 3):])
			})
			if c.want == nil {
				c.want = []string{"Content-Encoding: ", "Vary: Accept-Encoding"}
			}
			ask(t, server, "GET", "/", "Accept-Encoding: gzip, zstd").expect(c.status, c.body, c.want...)
		})
	}
}

func TestFilesWithTagsRangesAndHead(t *testing.T) {
	server := serve(t, Options{}, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Etag", `"v1"`)
		http.ServeContent(w, r, "orders.json", time.Time{}, strings.NewReader(page))
	})
	length := fmt.Sprint("Content-Length: ", len(page))
	ask(t, server, "GET", "/").expect(200, page, length, `Etag: "v1"`, "Accept-Ranges: bytes", "Vary: Accept-Encoding")
	for i, coding := range codings {
		accept, tag := "Accept-Encoding: "+coding, `"v1~`+coding+`"`
		compressed := []string{"Content-Encoding: " + coding, "Etag: " + tag, "Accept-Ranges: ", "Vary: Accept-Encoding"}
		ask(t, server, "GET", "/", accept).expect(200, page, compressed...)
		ask(t, server, "HEAD", "/", accept).expect(200, "", append(compressed, "Content-Length: ")...)
		ask(t, server, "GET", "/", accept, "Cache-Control: no-transform").expect(200, page, length)
		ask(t, server, "GET", "/", accept, "If-None-Match: "+tag).expect(304, "", "Etag: "+tag, "Vary: Accept-Encoding")
		ask(t, server, "GET", "/", accept, `If-None-Match: "v1"`).expect(304, "", `Etag: "v1"`)
		ask(t, server, "GET", "/", "Accept-Encoding: "+codings[1-i], "If-None-Match: "+tag).expect(200, page)
		ask(t, server, "PUT", "/", "If-Match: "+tag).expect(200, page)
		ask(t, server, "PUT", "/", `If-Match: "v0~`+coding+`"`).expect(412, "")
		ask(t, server, "GET", "/", accept, "Range: bytes=10-2009").expect(206, page[10:2010], "Content-Encoding: ", `Etag: "v1"`)
		ask(t, server, "GET", "/", accept, "Range: bytes=10-2009", "If-Range: "+tag).expect(200, page, compressed...)
	}
}

func TestAnyWritesAndFlushesDecode(t *testing.T) {
	all := orders(600_000)
	rapid.Check(t, func(t *rapid.T) {
		sizes := rapid.SliceOfN(rapid.SampledFrom([]int{-1, -1, 0, 1, 511, 1023, 1024, 4000, 4000, 70_000}), 0, 8).Draw(t, "sizes, or flush")
		recorder, request, sent := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil), 0
		request.Header.Set("Accept-Encoding", rapid.SampledFrom(codings).Draw(t, "coding"))
		decoded := func() (string, error) {
			return decode(recorder.Header().Get("Content-Encoding"), bytes.NewReader(recorder.Body.Bytes()))
		}
		Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			for _, size := range sizes {
				if size >= 0 {
					_, _ = w.Write(all[sent : sent+size])
					sent += size
					continue
				}
				w.(http.Flusher).Flush()
				if got, _ := decoded(); got != string(all[:sent]) {
					t.Fatalf("%d of %d bytes after a flush", len(got), sent)
				}
			}
		}), Options{}).ServeHTTP(recorder, request)
		if got, err := decoded(); got != string(all[:sent]) || err != nil {
			t.Fatalf("%d of %d bytes: %v", len(got), sent, err)
		}
	})
}

func TestStreamsFlushAndLeaveEncodersForOthers(t *testing.T) {
	for _, coding := range codings {
		events, accept := make(chan string), "Accept-Encoding: "+coding
		server := serve(t, Options{MaxEncoders: 2}, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/events" {
				_, _ = io.WriteString(w, page)
			}
			w.Header().Set("Content-Type", "text/event-stream")
			for control := http.NewResponseController(w); r.URL.Path != "/"; {
				if err := errors.Join(control.SetWriteDeadline(time.Time{}), control.Flush()); err != nil {
					t.Error(err)
				}
				select {
				case event := <-events:
					_, _ = io.WriteString(w, event)
				case <-r.Context().Done():
					return
				}
			}
		})
		first := ask(t, server, "GET", "/events", accept)
		lines := bufio.NewReader(testenv.Must(decoder(coding, first.Body)))
		for _, event := range []string{"data: 1\n", "data: 2\n"} {
			events <- event
			if got, err := lines.ReadString('\n'); got != event {
				t.Fatalf("got %q, %v", got, err)
			}
		}
		if got := ask(t, server, "GET", "/events", accept).Header.Get("Content-Encoding"); got != "" {
			t.Errorf("a stream got the last encoder: %s", got)
		}
		if got := ask(t, server, "GET", "/slow", accept).Header.Get("Content-Encoding"); got != coding {
			t.Errorf("streams left no encoder: %q", got)
		}
		ask(t, server, "GET", "/", accept).expect(200, page, "Content-Encoding: ")
		first.Body.Close()
		testenv.Eventually(t, "an encoder to come back", func() bool { return ask(t, server, "GET", "/", accept).Header.Get("Content-Encoding") == coding })
	}
}

func TestHintsLateFieldsAndTrailers(t *testing.T) {
	for body, coding := range map[string]string{page: "gzip", "short": ""} {
		server := serve(t, Options{}, func(w http.ResponseWriter, _ *http.Request) {
			header := w.Header()
			w.WriteHeader(http.StatusEarlyHints)
			header.Set("Trailer", "Count")
			w.WriteHeader(http.StatusCreated)
			header.Set("Late", "lost")
			header.Set("Count", "7")
			_, _ = io.WriteString(w, body)
			header.Set(http.TrailerPrefix+"Sum", "8")
		})
		hint := 0
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(status int, _ textproto.MIMEHeader) error {
			hint = status
			return nil
		}})
		request := testenv.Must(http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil))
		request.Header.Set("Accept-Encoding", "gzip")
		r := reply{testenv.Must(server.Client().Do(request)), t} //nolint:bodyclose // the context ends it
		r.expect(201, body, "Content-Encoding: "+coding, "Late: ", "Count: ")
		if got := fmt.Sprint(hint, r.Trailer); got != "103 map[Count:[7] Sum:[8]]" {
			t.Errorf("got %s", got)
		}
	}
}

func TestHijackedConnectionsStayPlain(t *testing.T) {
	server := serve(t, Options{}, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, err := w.(http.Hijacker).Hijack()
		if _, late := io.WriteString(w, page); err != nil || !errors.Is(late, http.ErrHijacked) {
			t.Errorf("got %v, then %v", err, late)
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n"+page)
	})
	ask(t, server, "GET", "/", "Accept-Encoding: zstd").expect(200, page, "Content-Encoding: ")
}

func TestBrokenRepliesNeverPassForWhole(t *testing.T) {
	var leaked http.ResponseWriter
	inner := Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch leaked = w; r.URL.Path {
		case "/early":
			_, _ = io.WriteString(w, "begun")
		case "/late":
			_, _ = io.WriteString(w, page)
		case "/short":
			w.Header().Set("Content-Length", fmt.Sprint(len(page)+1))
			_, _ = io.WriteString(w, page)
			if _, err := io.WriteString(w, "too much"); !errors.Is(err, http.ErrContentLength) {
				t.Errorf("past the length: %v", err)
			}
			return
		}
		panic("broken")
	}), Options{MaxEncoders: 1})
	for _, coding := range codings {
		for path, compressed := range map[string]bool{"/early": false, "/late": true, "/short": true} {
			recorder, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)
			request.Header.Set("Accept-Encoding", coding)
			func() {
				defer func() {
					if recover() == nil {
						t.Errorf("%s did not abort", path)
					}
				}()
				inner.ServeHTTP(recorder, request)
			}()
			if _, err := io.WriteString(leaked, page); err == nil {
				t.Errorf("%s takes a write after its end", path)
			}
			if !compressed {
				if http.Error(recorder, "recovered", http.StatusInternalServerError); recorder.Code != 500 || recorder.Body.String() != "recovered\n" {
					t.Errorf("%s: got %d %q", path, recorder.Code, recorder.Body)
				}
			} else if _, err := decode(recorder.Header().Get("Content-Encoding"), recorder.Body); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("%s in %s: got %v", path, coding, err)
			}
		}
	}
}

// sink counts a reply's bytes.
type sink struct {
	header http.Header
	size   int
}

func (s *sink) Header() http.Header { return s.header }
func (s *sink) WriteHeader(int)     {}
func (s *sink) Write(data []byte) (int, error) {
	s.size += len(data)
	return len(data), nil
}

func BenchmarkJSON(b *testing.B) {
	for _, size := range []int{100, 2000, 100_000, 10_000_000} {
		body := orders(size)
		h := Handler(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(body)
		}), Options{})
		for _, coding := range []string{"identity", "zstd", "gzip"} {
			b.Run(fmt.Sprint(size, "/", coding), func(b *testing.B) {
				request, reply := httptest.NewRequest(http.MethodGet, "/", nil), sink{header: http.Header{}}
				request.Header.Set("Accept-Encoding", coding)
				b.SetBytes(int64(len(body)))
				b.ReportAllocs()
				for b.Loop() {
					clear(reply.header)
					reply.size = 0
					h.ServeHTTP(&reply, request)
				}
				b.ReportMetric(float64(len(body))/float64(reply.size), "ratio")
			})
		}
	}
}
