// Package pgstore keeps records in PostgreSQL, so that replicas on any machine share them.
//
// It uses the caller's [sql.DB] and imports no driver: pgx's and lib/pq's both work. Each
// call is one statement and keeps nothing on its connection, so PgBouncer in transaction mode
// works too. There, add default_query_exec_mode=exec to pgx's URL, or binary_parameters=yes to lib/pq's.
//
// The database must be the primary: a standby could answer with a stale record.
// Its clock decides when a record expires.
package pgstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/mcpctx/mcpctx/internal/setting"
	"github.com/mcpctx/mcpctx/store"
	"github.com/mcpctx/mcpctx/store/internal/sqlstore"
)

// Options configures a [Store].
type Options struct {
	// Prefix begins the name of every table; the default is "mcpctx_". Replicas of one
	// server share a prefix, and different servers need different ones. It is up to 40
	// letters, digits and underscores, whose case does not count. The name of a schema
	// that exists may come first, as in "app.mcpctx_".
	Prefix string
	// SweepInterval is how often expired rows are dropped, besides once at
	// New. It only frees space: an expired row is never returned. Default: 1 minute.
	SweepInterval time.Duration
}

const defaultPrefix = "mcpctx_"

// validPrefix matches what is safe in a statement, and short enough that PostgreSQL cuts no name.
var validPrefix = regexp.MustCompile(`^([A-Za-z_]\w{0,62}\.)?[A-Za-z_]\w{0,39}$`)

// checked returns opts, which may be nil, with their defaults.
func checked(opts *Options) (Options, error) {
	o, c := setting.Of(opts), setting.Check("pgstore: Options.")
	o.Prefix = cmp.Or(strings.TrimSpace(o.Prefix), defaultPrefix)
	if !validPrefix.MatchString(o.Prefix) {
		c.Fail("Prefix", `%q cannot begin a table's name; use up to 40 letters, digits and underscores, as in "shop_" or "app.shop_"`, o.Prefix)
	}
	o.SweepInterval = setting.Limit(c, "SweepInterval", o.SweepInterval, time.Minute)
	return o, c.Err()
}

// A Store is a [store.Store] and a [store.PubSub] in PostgreSQL.
type Store struct {
	sql *sqlstore.Store
}

var (
	_ store.Store  = (*Store)(nil)
	_ store.PubSub = (*Store)(nil)
)

// New returns a store in db, which stays the caller's to close. It makes the tables of
// [Schema] if they are missing, and replicas can do that at the same time. It refuses the
// tables of a newer release. ctx bounds only New itself. Nil options are the defaults.
//
// Limit db's connections with [sql.DB.SetMaxOpenConns], or a burst of calls opens one each.
func New(ctx context.Context, db *sql.DB, opts *Options) (*Store, error) {
	if db == nil {
		return nil, errors.New("pgstore: the database is nil; open one with sql.Open")
	}
	o, err := checked(opts)
	if err != nil {
		return nil, err
	}
	d := newDatabase(db, o.Prefix)
	if err := d.setUp(ctx); err != nil {
		return nil, fmt.Errorf("pgstore: %w", err)
	}
	return &Store{sql: sqlstore.New("pgstore", d, o.SweepInterval)}, nil
}

// Close stops the sweeping of expired rows. It leaves the database open, and always returns nil.
func (s *Store) Close() error {
	s.sql.Close()
	return nil
}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, key store.Key) (store.Record, store.Revision, error) {
	return s.sql.Get(ctx, key)
}

// Swap implements [store.Store]. A full disk is [store.ErrFull].
//
// If its connection breaks, the swap is sent again, and succeeds if it finds its own write.
// If it finds the record changed or gone, it cannot tell whether it wrote. It then fails,
// with an error that is not [store.ErrConflict].
func (s *Store) Swap(ctx context.Context, key store.Key, old store.Revision, next *store.Record) (store.Revision, error) {
	return s.sql.Swap(ctx, key, old, next)
}

// List implements [store.Store].
func (s *Store) List(ctx context.Context, owner, prefix string) ([]store.Entry, error) {
	return s.sql.List(ctx, owner, prefix)
}

// Publish implements [store.PubSub].
func (s *Store) Publish(ctx context.Context, topic string, message []byte) error {
	return s.sql.Publish(ctx, topic, message)
}

// Subscribe implements [store.PubSub]. It asks the database five times a second, holds no
// connection in between, and can fall a minute behind before it misses a message.
func (s *Store) Subscribe(ctx context.Context, topic string, ready func(), receive func(message []byte)) error {
	return s.sql.Subscribe(ctx, topic, ready, receive)
}
