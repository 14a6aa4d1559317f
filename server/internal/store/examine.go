package store

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// Check returns what Open would refuse before it connects.
func (l Location) Check() error {
	_, err := l.fittingBinding()
	if err == nil && l.URL != "" {
		_, _, err = parseURL(l.URL)
	}
	return err
}

// Ping signs in to PostgreSQL, and claims nothing. It returns the database's name, without a password.
func (l Location) Ping(ctx context.Context) (name string, err error) {
	config, name, err := parseURL(l.URL)
	if err != nil {
		return "", err
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return "", fmt.Errorf("cannot open the system database %s: %w", name, new(postgresEngine).explain(err))
	}
	return name, conn.Close(ctx)
}
