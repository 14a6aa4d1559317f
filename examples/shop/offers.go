package main

import (
	"context"
	"log"
	"time"

	"github.com/weft/weft/server/app"
)

// offer is a product as the catalogue shows it.
type offer struct {
	product
	InStock int `json:"in_stock,omitzero"`
}

const allOffers = "all"

// catalogueCache spares each visitor a read of every stock file. All workers share it; see
//
//	weft caches
var catalogueCache = app.NewCache[[]offer]("catalogue", app.CacheOptions{Size: 1 << 20, TTL: time.Minute})

// offers leaves out the counts while the stock is not available.
func offers(ctx context.Context) []offer {
	all, err := catalogueCache.GetOrLoad(ctx, allOffers, func(ctx context.Context) ([]offer, error) {
		s, err := app.Find[stock](ctx)
		if err != nil {
			return nil, err
		}
		counts, err := countAll(s)
		return offersWith(counts), err
	})
	if err != nil {
		return offersWith(nil)
	}
	return all
}

func offersWith(counts map[string]int) (all []offer) {
	for _, p := range catalogue {
		all = append(all, offer{p, counts[p.ID]})
	}
	return all
}

// forgetOffers follows a change of the stock, which stands even if other instances hear of it late.
func forgetOffers(ctx context.Context) {
	if err := catalogueCache.Invalidate(ctx, allOffers); err != nil {
		log.Print(err)
	}
}
