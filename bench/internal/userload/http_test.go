package userload

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

func TestADroppedGetFails(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if requests.Add(1) == 2 {
			panic(http.ErrAbortHandler)
		}
	}))
	defer server.Close()
	opened, err := httpOptions{}.open(t.Context(), &options{pace: pace{concurrency: 1}}, server.URL)
	if err != nil {
		t.Fatal(err)
	}
	for number, want := range []error{nil, errResent, nil} {
		if err := opened.do(t.Context(), int64(number)); !errors.Is(err, want) {
			t.Errorf("request %d: got %v, want %v", number, err, want)
		}
	}
}
