package client

import (
	"context"
	"iter"
)

// pageReader returns the rows at a cursor, and the cursor of the next page, which is zero after the last.
type pageReader[Row any, Cursor comparable] func(context.Context, Cursor) ([]Row, Cursor, error)

// pages yields the rows of all pages. It reads a page only when its rows are wanted, so reading may have effects.
func pages[Row any, Cursor comparable](ctx context.Context, first Cursor, read pageReader[Row, Cursor]) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		var end Cursor
		for after := first; ; {
			rows, next, err := read(ctx, after)
			if err != nil {
				yield(*new(Row), err)
				return
			}
			for _, row := range rows {
				if !yield(row, nil) {
					return
				}
			}
			if after = next; next == end {
				return
			}
		}
	}
}

// pagesAhead is pages that reads the next page while the caller works on one.
func pagesAhead[Row any, Cursor comparable](ctx context.Context, first Cursor, read pageReader[Row, Cursor]) iter.Seq2[Row, error] {
	return func(yield func(Row, error) bool) {
		var (
			rows      []Row
			next, end Cursor
			err       error
			arrived   chan struct{} // closed once those hold the page that was read ahead
		)
		ahead, cancel := context.WithCancel(ctx)
		defer cancel()
		pages(ctx, first, func(ctx context.Context, after Cursor) ([]Row, Cursor, error) {
			if arrived == nil {
				rows, next, err = read(ctx, after)
			} else {
				<-arrived
			}
			page, cursor, failure := rows, next, err
			if failure == nil && cursor != end {
				arrived = make(chan struct{})
				go func() {
					defer close(arrived)
					rows, next, err = read(ahead, cursor)
				}()
			}
			return page, cursor, failure
		})(yield)
	}
}
