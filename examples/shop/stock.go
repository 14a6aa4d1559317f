package main

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strconv"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/app"
)

// stock is a service. The shop sells on without it, as you can see after
//
//	weft service stop shop stock
type stock interface {
	count(productID string) (int, error)
	setCount(productID string, count int) error
}

func provideStock(dir string) {
	app.Provide(app.Service[stock]{Name: "stock", Start: func(context.Context) (stock, error) {
		shelves := stockFiles{dir}
		_, err := countAll(shelves)
		return shelves, err
	}})
}

func countAll(s stock) (counts map[string]int, err error) {
	counts = map[string]int{}
	for i := 0; err == nil && i < len(catalogue); i++ {
		counts[catalogue[i].ID], err = s.count(catalogue[i].ID)
	}
	return counts, err
}

// stockFiles is a directory with a file for each product. All workers share it, so a
// mutex would not keep two changes apart. A lock does, until its handler returns.
type stockFiles struct{ dir string }

func (s stockFiles) count(productID string) (count int, err error) {
	text, err := os.ReadFile(filepath.Join(s.dir, productID))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	err = json.Unmarshal(text, &count)
	return count, err
}

func (s stockFiles) setCount(productID string, count int) error {
	path := filepath.Join(s.dir, productID)
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(path+".new", []byte(strconv.Itoa(count)), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func changeStock(w http.ResponseWriter, r *http.Request) {
	id := r.PathValue("id")
	r.Body = http.MaxBytesReader(w, r.Body, maxFormSize)
	change, err := strconv.ParseInt(r.FormValue("change"), 10, 32)
	if err != nil || !inCatalogue(id) {
		http.Error(w, "name a product, and give change as a whole number", http.StatusUnprocessableEntity)
		return
	}
	s, err := app.Find[stock](r.Context())
	if failed(w, err) {
		return
	}
	lock, err := app.Lock(r.Context(), client.Exclusive("stock", id))
	if failed(w, err) {
		return
	}
	count, err := s.count(id)
	if failed(w, err) {
		return
	}
	if count += int(change); count < 0 {
		http.Error(w, "there is not that much in stock", http.StatusConflict)
		return
	}
	// The lock's context ends if the lock may have been lost.
	if !failed(w, lock.Context().Err()) && !failed(w, s.setCount(id, count)) {
		forgetOffers(r.Context())
		writeJSON(w, http.StatusOK, map[string]int{id: count})
	}
}

// listStock gives all counts as of one moment: the shorter key covers every product.
func listStock(w http.ResponseWriter, r *http.Request) {
	s, err := app.Find[stock](r.Context())
	if failed(w, err) {
		return
	}
	if _, err := app.Lock(r.Context(), client.Shared("stock")); failed(w, err) {
		return
	}
	if counts, err := countAll(s); !failed(w, err) {
		writeJSON(w, http.StatusOK, counts)
	}
}

func failed(w http.ResponseWriter, err error) bool {
	if err != nil {
		log.Print("stock: ", err)
		http.Error(w, "the stock is not available", http.StatusServiceUnavailable)
	}
	return err != nil
}
