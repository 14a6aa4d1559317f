package main

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft/weft/internal/testenv"
)

func call(shop http.Handler, method, target, form string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(method, target, strings.NewReader(form))
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	reply := httptest.NewRecorder()
	shop.ServeHTTP(reply, request)
	return reply
}

func emptyBook(t *testing.T) book { return book(filepath.Join(t.TempDir(), "orders")) }

func TestRoutes(t *testing.T) {
	t.Setenv("WEFT_CENTRAL", "")
	shop := routes(newStore(emptyBook(t)))
	for _, step := range []struct {
		method, target, form string
		status               int
		body                 string
	}{
		{"GET", "/", "", 200, "€18.50"},
		{"GET", "/products", "", 200, `{"id":"reed","name":"Steel reed, 12 dents","cents":4200}`},
		{"GET", "/orders/1", "", 404, ""},
		{"POST", "/orders", "product=linen", 201, `{"id":1,"product":"linen"}`},
		{"GET", "/orders/1", "", 200, `{"id":1,"product":"linen"}`},
		{"POST", "/orders", "product=<b>", 422, "no such product"},
		{"POST", "/orders", "product=linen&note=" + strings.Repeat("x", maxFormSize), 413, ""},
		{"GET", "/orders/2", "", 404, ""},
		{"GET", "/orders/-1", "", 404, ""},
		{"GET", "/orders/one", "", 404, ""},
		{"DELETE", "/orders/1", "", 405, ""},
		{"HEAD", "/events", "", 200, ""},
		{"POST", "/stock/reed", "change=many", 422, ""},
		{"POST", "/stock/..%2Fx", "change=1", 422, ""},
		{"POST", "/stock/reed", "change=1", 503, "not available"}, // the service has not been started
		{"GET", "/elsewhere", "", 404, ""},
	} {
		if reply := call(shop, step.method, step.target, step.form); reply.Code != step.status || !strings.Contains(reply.Body.String(), step.body) {
			t.Errorf("%s %s: %d %s", step.method, step.target, reply.Code, reply.Body)
		}
	}
	if location := call(shop, "POST", "/orders", "product=reed").Header().Get("Location"); location != "/orders/2" {
		t.Errorf("the second order is at %q", location)
	}
}

func TestFullBookRefusesOrders(t *testing.T) {
	s := newStore(emptyBook(t))
	testenv.Check(t, os.WriteFile(string(s.book), make([]byte, maxOrders*recordSize), 0o600))
	if reply := call(routes(s), "POST", "/orders", "product=reed"); reply.Code != http.StatusInsufficientStorage || s.book.count() != maxOrders {
		t.Errorf("status %d, %d orders", reply.Code, s.book.count())
	}
}

func TestEventsFlowUntilShutdown(t *testing.T) {
	s := newStore(emptyBook(t))
	server := httptest.NewServer(routes(s))
	defer server.Close()
	client := http.Client{Timeout: testenv.Patience}
	response, err := client.Get(server.URL + "/events")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	call(routes(s), "POST", "/orders", "product=reed")
	events := bufio.NewReader(response.Body)
	if line, err := events.ReadString('\n'); line != `data: {"id":1,"product":"reed"}`+"\n" {
		t.Errorf("got %q, %v", line, err)
	}
	s.endSubscriptions()
	if _, err := events.ReadString('d'); !errors.Is(err, io.EOF) {
		t.Errorf("after shutdown: %v", err)
	}
}

func TestSlowSubscriberIsDropped(t *testing.T) {
	s := newStore(emptyBook(t))
	orders, cancel := s.subscribe()
	defer cancel()
	for range subscriberBacklog + 2 {
		if _, err := s.place("reed"); err != nil {
			t.Fatal(err)
		}
	}
	received := 0
	for range orders {
		received++
	}
	if received != subscriberBacklog {
		t.Errorf("received %d", received)
	}
}
