package main

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/app/apptest"
)

// shopper returns a function that makes a request, and checks its reply.
func shopper(t *testing.T, url string) func(method, path, form string, status int, body string) {
	browser := http.Client{Jar: testenv.Must(cookiejar.New(nil))}
	return func(method, path, form string, status int, body string) {
		t.Helper()
		request := testenv.Must(http.NewRequest(method, url+path, strings.NewReader(form)))
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		request.Header.Set("Accept", "application/json")
		reply, err := browser.Do(request)
		testenv.Check(t, err)
		defer reply.Body.Close()
		if text := testenv.Must(io.ReadAll(reply.Body)); reply.StatusCode != status || !strings.Contains(string(text), body) {
			t.Errorf("%s %s: %d %s", method, path, reply.StatusCode, text)
		}
	}
}

func TestCartWithoutCentralServices(t *testing.T) {
	t.Setenv("WEFT_CENTRAL", "")
	server := httptest.NewServer(routes(newStore(emptyBook(t))))
	defer server.Close()
	alice, bob := shopper(t, server.URL), shopper(t, server.URL)
	alice("GET", "/cart", "", 200, `{"items":[]}`)
	alice("POST", "/cart", "item=linen", 200, `{"items":["linen"]}`)
	alice("POST", "/cart", "item=", 422, "")
	alice("POST", "/login", "user=alice", 204, "")
	alice("POST", "/cart", "item=reed", 200, "")
	alice("GET", "/cart", "", 200, `{"items":["linen","reed"]}`)
	bob("GET", "/cart", "", 200, `{"items":[]}`)
	alice("POST", "/orders", "product=linen", 201, "")
	alice("POST", "/orders/1/edit", "", 501, "weft up")
	alice("POST", "/logout", "", 204, "")
	alice("GET", "/cart", "", 200, `{"items":[]}`)
}

func TestOneShopperAtATimeEditsAnOrder(t *testing.T) {
	if runtime.GOOS != "linux" {
		testenv.Skip(t, "locks need central services, which run on Linux")
	}
	shop := apptest.Start(t, func() http.Handler { return routes(newStore(emptyBook(t))) })
	alice, bob := shopper(t, shop.URL), shopper(t, shop.URL)
	alice("POST", "/orders/1/edit", "", 404, "")
	alice("POST", "/orders", "product=linen", 201, "")
	alice("POST", "/login", "user=alice", 204, "")
	alice("POST", "/orders/1/edit", "", 200, "linen")
	bob("POST", "/orders/1/edit", "", 409, "this order is being edited by alice")
	bob("POST", "/orders/1", "product=shuttle", 409, "alice")
	alice("POST", "/orders/1", "product=reed", 200, "")
	bob("POST", "/orders/1/edit", "", 200, "reed")
	bob("DELETE", "/orders/1/edit", "", 204, "")
	alice("POST", "/orders/1/edit", "", 200, "")
	alice("POST", "/logout", "", 204, "")
	bob("POST", "/orders/1/edit", "", 200, "")
}
