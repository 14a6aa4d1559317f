//go:build linux

package main

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/weft/weft/internal/testenv"
	"github.com/weft/weft/server/app/apptest"
)

func startShop(t *testing.T, options ...apptest.Option) *apptest.Server {
	return apptest.Start(t, func() http.Handler {
		provideStock(t.TempDir())
		return routes(newStore(emptyBook(t)))
	}, options...)
}

func expectPage(t *testing.T, url, want string) {
	t.Helper()
	reply, err := http.Get(url)
	testenv.Check(t, err)
	defer reply.Body.Close()
	if page := string(testenv.Must(io.ReadAll(reply.Body))); !strings.Contains(page, want) {
		t.Errorf("%s has no %s: %s", url, want, page)
	}
}

func TestNoChangeOfStockIsLost(t *testing.T) {
	shop := startShop(t)
	var delivering sync.WaitGroup
	for range 20 {
		delivering.Go(func() {
			if reply, err := http.Post(shop.URL+"/stock/reed?change=1", "", nil); err == nil {
				reply.Body.Close()
			}
		})
	}
	delivering.Wait()
	expectPage(t, shop.URL+"/stock", `"reed":20`)

	testenv.Check(t, shop.StopService("stock"))
	expectPage(t, shop.URL+"/stock", "not available")
	expectPage(t, shop.URL+"/products", "Steel reed")
}

type brokenStock struct{ stock }

func (brokenStock) count(string) (int, error) { return 0, errors.New("the disk is gone") }

func TestBrokenStockIsNotShown(t *testing.T) {
	expectPage(t, startShop(t, apptest.Fake[stock](brokenStock{})).URL+"/stock", "the stock is not available")
}
