package main

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
)

// recordSize has room for any product's ID.
const recordSize = 32

// book is the path of a file of orders, which all workers on a host share. An order's place in it is its ID.
type book string

func record(productID string) []byte {
	return append([]byte(productID), make([]byte, recordSize-len(productID))...)
}

func (b book) count() int {
	info, err := os.Stat(string(b))
	if err != nil {
		return 0
	}
	return int(info.Size() / recordSize)
}

// add needs no lock, because the kernel appends one write at a time.
func (b book) add(productID string) (order, error) {
	if err := os.MkdirAll(filepath.Dir(string(b)), 0o700); err != nil {
		return order{}, err
	}
	file, err := os.OpenFile(string(b), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return order{}, err
	}
	defer file.Close()
	if _, err := file.Write(record(productID)); err != nil {
		return order{}, err
	}
	end, err := file.Seek(0, io.SeekCurrent)
	return order{ID: int(end / recordSize), Product: productID}, err
}

func (b book) find(id int) (order, bool) {
	if id < 1 || id > b.count() {
		return order{}, false
	}
	file, err := os.Open(string(b))
	if err != nil {
		return order{}, false
	}
	defer file.Close()
	found := record("")
	_, err = file.ReadAt(found, int64(id-1)*recordSize)
	return order{ID: id, Product: string(bytes.TrimRight(found, "\x00"))}, err == nil
}

func (b book) replace(o order) error {
	file, err := os.OpenFile(string(b), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteAt(record(o.Product), int64(o.ID-1)*recordSize)
	return err
}
