package main

import (
	"context"
	"errors"
	"time"

	_ "modernc.org/sqlite" // the driver "sqlite"

	"github.com/weft/weft/client"
	"github.com/weft/weft/server/app"
)

var errTaken = errors.New("that seat is taken")

var db = app.Database("seats")

func migrate(ctx context.Context) error {
	_, err := db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS sold (show TEXT NOT NULL, seat INTEGER NOT NULL)")
	return err
}

func sell(ctx context.Context, show string, seat int) error {
	return db.Transact(ctx, func(ctx context.Context, tx *app.Tx) error {
		var taken bool
		err := tx.QueryRowContext(ctx, "SELECT count(*) > 0 FROM sold WHERE show = $1 AND seat = $2", show, seat).Scan(&taken)
		if err != nil {
			return err
		}
		if taken {
			return errTaken
		}
		_, err = tx.ExecContext(ctx, "INSERT INTO sold VALUES ($1, $2)", show, seat)
		return err
	}, client.Exclusive("seats", show))
}

var sold = app.NewCache[[]int]("sold", app.CacheOptions{TTL: time.Minute})

func soldSeats(ctx context.Context, show string) ([]int, error) {
	return sold.GetOrLoad(ctx, show, func(ctx context.Context) ([]int, error) {
		return readSold(ctx, show)
	})
}

func readSold(ctx context.Context, show string) ([]int, error) {
	rows, err := db.QueryContext(ctx, "SELECT seat FROM sold WHERE show = $1 ORDER BY seat", show)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	seats := []int{}
	for rows.Next() {
		var seat int
		if err := rows.Scan(&seat); err != nil {
			return nil, err
		}
		seats = append(seats, seat)
	}
	return seats, rows.Err()
}
