package manual_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/weft/weft/server/app/compress"
)

func TestCompression(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(strings.Repeat("text ", 1000))) })
	handler := compress.Handler(mux, compress.Options{})

	reply, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	request.Header.Set("Accept-Encoding", "gzip, zstd")
	if handler.ServeHTTP(reply, request); reply.Header().Get("Content-Encoding") != "zstd" || reply.Body.Len() > 100 {
		t.Errorf("%d bytes with %v", reply.Body.Len(), reply.Header())
	}
}
