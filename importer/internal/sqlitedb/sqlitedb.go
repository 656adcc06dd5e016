// Package sqlitedb reads rows from an SQLite file that is not trusted.
package sqlitedb

import (
	"context"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// MaxRow is the limit on the size of a string or a row.
const MaxRow = 8 << 20

// A DB is an open database.
type DB struct {
	// Tables lists the stored tables. Views are left out, as they could run
	// any query of the file's choosing.
	Tables []string

	pool      *sql.DB
	conn      *sql.Conn
	size      int64
	truncated bool
}

// Open opens a database without changing it.
func Open(path string) (_ *DB, err error) {
	db := &DB{}
	if err := db.measure(path); err != nil {
		return nil, err
	}
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: "mode=ro&immutable=1"}
	if log, err := os.Stat(path + "-wal"); err == nil && log.Size() > 0 { // it holds the latest rows
		uri.RawQuery, db.size = "mode=ro", db.size+log.Size()
	}
	if db.pool, err = sql.Open("sqlite", uri.String()); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			db.Close()
		}
	}()
	if db.conn, err = db.pool.Conn(context.Background()); err != nil {
		return nil, db.damaged(err)
	}
	if _, err = sqlite.Limit(db.conn, sqlite3.SQLITE_LIMIT_LENGTH, MaxRow); err != nil {
		return nil, err
	}
	// With writable_schema, SQLite will open a file that was cut short.
	if _, err = db.conn.ExecContext(context.Background(), "PRAGMA trusted_schema=OFF; PRAGMA writable_schema=ON"); err != nil {
		return nil, db.damaged(err)
	}
	err = db.Each("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0 ORDER BY name", func(r *Row) error {
		db.Tables = append(db.Tables, r.Text("name"))
		return nil
	})
	if err == nil && db.truncated && len(db.Tables) == 0 {
		err = errors.New("the database is truncated before its list of tables; copy it again")
	}
	return db, err
}

// measure compares the file's size with the one in its header.
func (db *DB) measure(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	var header [100]byte
	if _, err := io.ReadFull(f, header[:]); err != nil {
		return errors.New("the database is truncated inside its header; copy it again")
	}
	if db.size, err = f.Seek(0, io.SeekEnd); err != nil {
		return err
	}
	pageSize := int64(binary.BigEndian.Uint16(header[16:]))
	if pageSize == 1 {
		pageSize = 1 << 16
	}
	db.truncated = db.size < pageSize*int64(binary.BigEndian.Uint32(header[28:]))
	return nil
}

// Close closes the database.
func (db *DB) Close() {
	if db.conn != nil {
		db.conn.Close()
	}
	db.pool.Close()
}

// Ended returns io.ErrUnexpectedEOF if err is nil and the file was cut short.
// Queries of such a file give what rows they can.
func (db *DB) Ended(err error) error {
	if err == nil && db.truncated {
		return io.ErrUnexpectedEOF
	}
	return err
}

func (db *DB) damaged(err error) error {
	if cause, ok := errors.AsType[*sqlite.Error](err); ok && cause.Code() == sqlite3.SQLITE_TOOBIG {
		return fmt.Errorf("a string or row is over the limit of %d MiB; shorten or remove it", MaxRow>>20)
	}
	if db.truncated {
		return fmt.Errorf("the database is truncated: %w; copy it again", err)
	}
	return fmt.Errorf("cannot read the database: %w; it is damaged, or from a version of the profiler that gotrace does not know", err)
}

// Has reports whether the database stores the table.
func (db *DB) Has(table string) bool {
	for _, name := range db.Tables {
		if strings.EqualFold(name, table) {
			return true
		}
	}
	return false
}

// Quote returns a table's name as SQL.
func Quote(table string) string { return `"` + strings.ReplaceAll(table, `"`, `""`) + `"` }

// Each calls f with each row of a query.
func (db *DB) Each(query string, f func(*Row) error) error {
	failed := func(err error) error {
		cause, ok := errors.AsType[*sqlite.Error](err)
		if err == nil || db.truncated && ok && cause.Code()&0xff == sqlite3.SQLITE_CORRUPT {
			return nil
		}
		return db.damaged(err)
	}
	rows, err := db.conn.QueryContext(context.Background(), query)
	if err != nil {
		return failed(err)
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return failed(err)
	}
	row := &Row{index: map[string]int{}, cells: make([]any, len(columns))}
	targets := make([]any, len(columns))
	for i, name := range columns {
		row.index[strings.ToLower(name)], targets[i] = i, &row.cells[i]
	}
	for n := int64(0); rows.Next(); n++ {
		if n > db.size { // only a join on keys that repeat gives more rows than bytes
			return db.damaged(errors.New("ids are not unique"))
		}
		if err := rows.Scan(targets...); err != nil {
			return failed(err)
		}
		if err := f(row); err != nil {
			return err
		}
	}
	return failed(rows.Err())
}

// A Row is a build.Row of a query's result.
type Row struct {
	index map[string]int
	cells []any
}

func (r *Row) cell(column string) any {
	if i, ok := r.index[column]; ok {
		return r.cells[i]
	}
	return nil
}

// Has reports whether the column is there and is neither null nor empty.
func (r *Row) Has(column string) bool { return r.cell(column) != nil && r.cell(column) != "" }

// Text returns a cell as text.
func (r *Row) Text(column string) string {
	switch v := r.cell(column).(type) {
	case nil:
		return ""
	case string:
		return v
	case []byte:
		return string(v)
	default:
		return fmt.Sprint(v)
	}
}

// Int returns a cell as a whole number, or 0.
func (r *Row) Int(column string) int64 {
	switch v := r.cell(column).(type) {
	case int64:
		return v
	case float64:
		return int64(v)
	}
	n, _ := strconv.ParseInt(r.Text(column), 0, 64)
	return n
}
