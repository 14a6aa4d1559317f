package main

import (
	"errors"
	"log"
	"slices"
	"sync"
)

const (
	maxOrders = 100_000
	// subscriberBacklog is how many orders a subscriber may lag before it is dropped.
	subscriberBacklog = 64
)

var (
	errNoSuchProduct = errors.New("no such product")
	errBookFull      = errors.New("the order book is full")
	errNotBooked     = errors.New("the order cannot be saved")
)

type product struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	Cents int    `json:"cents"`
}

type order struct {
	ID      int    `json:"id"`
	Product string `json:"product"`
}

var catalogue = []product{
	{"shuttle", "Boat shuttle, maple", 3400},
	{"linen", "Linen yarn, 250 g", 1850},
	{"reed", "Steel reed, 12 dents", 4200},
}

func inCatalogue(productID string) bool {
	return slices.ContainsFunc(catalogue, func(p product) bool { return p.ID == productID })
}

// store takes orders, and tells this worker's subscribers of them.
type store struct {
	book        book
	mu          sync.Mutex
	subscribers map[chan order]struct{}
}

func newStore(orders book) *store {
	return &store{book: orders, subscribers: map[chan order]struct{}{}}
}

func (s *store) place(productID string) (order, error) {
	if !inCatalogue(productID) {
		return order{}, errNoSuchProduct
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.book.count() >= maxOrders {
		return order{}, errBookFull
	}
	placed, err := s.book.add(productID)
	if err != nil {
		log.Print("orders: ", err)
		return order{}, errNotBooked
	}
	for subscriber := range s.subscribers {
		select {
		case subscriber <- placed:
		default:
			s.drop(subscriber)
		}
	}
	return placed, nil
}

// subscribe returns the orders placed from now on.
func (s *store) subscribe() (orders <-chan order, cancel func()) {
	subscriber := make(chan order, subscriberBacklog)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subscribers[subscriber] = struct{}{}
	return subscriber, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.subscribers, subscriber)
	}
}

func (s *store) endSubscriptions() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for subscriber := range s.subscribers {
		s.drop(subscriber)
	}
}

func (s *store) drop(subscriber chan order) {
	delete(s.subscribers, subscriber)
	close(subscriber)
}
