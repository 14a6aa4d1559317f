package store

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// loader is a Sink that inserts.
type loader struct {
	tx     *Tx
	known  []string
	table  Table
	values []any // of the rows that wait
	bytes  int
}

func (l *loader) Table(table Table) error {
	isOdd := func(column string) bool { return !columnName.MatchString(column) }
	if !slices.Contains(l.known, table.Name) || table.Name == versionTable || len(table.Columns) == 0 || slices.ContainsFunc(table.Columns, isOdd) {
		return fmt.Errorf("the table %.80q of the backup does not fit its schema version", table.Name)
	}
	err := l.flush()
	l.table = table
	return err
}

func (l *loader) Row(values []any) error {
	for _, value := range values {
		switch large := value.(type) {
		case []byte:
			value = bytes.Clone(large)
			l.bytes += len(large)
		case string:
			l.bytes += len(large)
		}
		l.values = append(l.values, value)
	}
	if len(l.values) < batchRows*len(l.table.Columns) && l.bytes < batchBytes {
		return nil
	}
	return l.flush()
}

func (l *loader) flush() error {
	if len(l.values) == 0 {
		return nil
	}
	insert := fmt.Appendf(nil, `INSERT INTO %s ("%s") VALUES ($1`, l.table.Name, strings.Join(l.table.Columns, `", "`))
	for i := 1; i < len(l.values); i++ {
		if i%len(l.table.Columns) == 0 {
			insert = fmt.Appendf(insert, "), ($%d", i+1)
		} else {
			insert = fmt.Appendf(insert, ", $%d", i+1)
		}
	}
	_, err := l.tx.Exec(string(insert)+")", l.values...)
	l.values, l.bytes = l.values[:0], 0
	return err
}
