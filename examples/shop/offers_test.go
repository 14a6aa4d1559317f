//go:build linux

package main

import (
	"net/http"
	"testing"

	"github.com/weft/weft/internal/testenv"
)

func TestTheCatalogueIsCachedUntilTheStockChanges(t *testing.T) {
	shop := startShop(t)
	expectPage(t, shop.URL+"/products", `"cents":4200}`)
	if _, cached := catalogueCache.Get(allOffers); !cached {
		t.Error("the catalogue is not cached")
	}
	reply, err := http.Post(shop.URL+"/stock/reed?change=7", "", nil)
	testenv.Check(t, err)
	reply.Body.Close()
	expectPage(t, shop.URL+"/products", `"cents":4200,"in_stock":7}`)
	expectPage(t, shop.URL, "7 in stock")
}
