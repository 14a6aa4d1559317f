package main

import (
	"io"
	"net/http"
	"net/url"
	"testing"

	"github.com/weft/weft/internal/testenv"
)

func TestExportsReuseTheirCompressors(t *testing.T) {
	shop := startShop(t)
	placed, err := http.PostForm(shop.URL+"/orders", url.Values{"product": {"reed"}})
	testenv.Check(t, err)
	placed.Body.Close()
	for range 3 {
		reply, err := http.Get(shop.URL + "/export")
		testenv.Check(t, err)
		if body := testenv.Must(io.ReadAll(reply.Body)); string(body) != "order,product\n1,reed\n" || !reply.Uncompressed {
			t.Errorf("got %s: %q", reply.Status, body)
		}
		reply.Body.Close()
	}
}
