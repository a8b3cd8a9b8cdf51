//go:build full

// These tests run store/pgstore on real servers, with each driver.
package pgstore_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"

	"github.com/mcpctx/mcpctx/internal/testenv/pgtest"
	"github.com/mcpctx/mcpctx/store"
	"github.com/mcpctx/mcpctx/store/pgstore"
	"github.com/mcpctx/mcpctx/store/storetest"
)

var key = store.Key{Owner: "owner", Name: "name"}

// drivers has each driver's name, and what docs/stores.md adds to its URL for PgBouncer.
var drivers = map[string]string{"pgx": "default_query_exec_mode=exec", "postgres": "binary_parameters=yes"}

// unsynced makes a server faster, for the tests that do not kill it.
const unsynced = "fsync=off"

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A site is how replicas reach their tables.
type site struct{ driver, url, prefix string }

// eachDriver runs f with each driver, on tables of its own.
func eachDriver(t *testing.T, server *pgtest.Server, f func(*testing.T, site)) {
	for driver := range drivers {
		t.Run(driver, func(t *testing.T) { f(t, site{driver, server.URL, ""}.fresh()) })
	}
}

// fresh returns the site with a prefix that nothing has used.
func (s site) fresh() site {
	s.prefix = "t" + rand.Text() + "_"
	return s
}

func (s site) connect(t testing.TB) *sql.DB {
	t.Helper()
	db, err := sql.Open(s.driver, s.url)
	must(t, err)
	db.SetMaxOpenConns(poolSize)
	db.SetMaxIdleConns(poolSize)
	t.Cleanup(func() { db.Close() })
	return db
}

const poolSize = 16

// open starts a replica, with connections of its own.
func (s site) open(t testing.TB) *pgstore.Store {
	t.Helper()
	return s.openOn(t, s.connect(t))
}

func (s site) openOn(t testing.TB, db *sql.DB) *pgstore.Store {
	t.Helper()
	replica, err := pgstore.New(t.Context(), db, &pgstore.Options{Prefix: s.prefix})
	must(t, err)
	t.Cleanup(func() { replica.Close() })
	return replica
}

// named gives the tables in a statement the site's prefix.
func (s site) named(statement string) string {
	if s.prefix == "" {
		return statement
	}
	return strings.ReplaceAll(statement, "mcpctx_", s.prefix)
}

func (s site) run(t testing.TB, statement string) {
	t.Helper()
	db := s.connect(t)
	defer db.Close()
	_, err := db.Exec(s.named(statement))
	must(t, err)
}

// schema returns the SQL for the default prefix, which run replaces.
func schema(t testing.TB) string {
	text, err := pgstore.Schema(nil)
	must(t, err)
	return text
}

// await returns once a query gives true.
func (s site) await(t *testing.T, query string) {
	t.Helper()
	db := s.connect(t)
	defer db.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for done := false; !done; time.Sleep(10 * time.Millisecond) { // PostgreSQL announces none of this
		if err := db.QueryRowContext(ctx, s.named(query)).Scan(&done); err != nil {
			t.Fatalf("%s: %v", query, err)
		}
	}
}

func record(value string) *store.Record {
	return &store.Record{Value: []byte(value), Expires: time.Now().Add(time.Hour)}
}

func swap(t testing.TB, s store.Store, old store.Revision, next *store.Record) store.Revision {
	t.Helper()
	rev, err := s.Swap(t.Context(), key, old, next)
	must(t, err)
	return rev
}

func wantValue(t *testing.T, s store.Store, want string) {
	t.Helper()
	if r, _, err := s.Get(t.Context(), key); err != nil || string(r.Value) != want {
		t.Errorf("Get: %q, %v; want %q", r.Value, err, want)
	}
}

func isFault(err error) bool {
	return err != nil && !errors.Is(err, store.ErrNotFound) && !errors.Is(err, store.ErrConflict) && !errors.Is(err, store.ErrFull)
}

func TestKeepsTheRules(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, unsynced)
	bouncer := server.Bouncer()
	// This database sorts as people do, and makes writes that clash fail.
	admin := site{"pgx", server.URL, ""}
	admin.run(t, `CREATE DATABASE strict TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'`)
	admin.run(t, `ALTER DATABASE strict SET default_transaction_isolation = serializable`)

	for driver, forBouncer := range drivers {
		for name, url := range map[string]string{
			"direct":       server.URL,
			"PgBouncer":    bouncer + "&" + forBouncer,
			"serializable": strings.Replace(server.URL, "/postgres?", "/strict?", 1),
		} {
			t.Run(driver+"/"+name, func(t *testing.T) {
				s := site{driver, url, ""}
				storetest.Run(t, func(t *testing.T) store.Store { return s.fresh().open(t) })
				storetest.RunPubSub(t, func(t *testing.T) (store.PubSub, store.PubSub) {
					shared := s.fresh()
					return shared.open(t), shared.open(t)
				})
				replicasStartTogether(t, s.fresh())
			})
		}
	}
}

func replicasStartTogether(t *testing.T, s site) {
	var pools []*sql.DB
	for range 8 {
		db := s.connect(t)
		defer db.Close()
		must(t, db.Ping())
		pools = append(pools, db)
	}
	var wg sync.WaitGroup
	for i, db := range pools {
		wg.Go(func() {
			replica, err := pgstore.New(t.Context(), db, &pgstore.Options{Prefix: s.prefix})
			if err == nil {
				_, err = replica.Swap(t.Context(), store.Key{Owner: key.Owner, Name: fmt.Sprint(i)}, 0, record(""))
				err = errors.Join(err, replica.Close(), db.Ping())
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if entries, err := s.open(t).List(t.Context(), key.Owner, ""); len(entries) != len(pools) {
		t.Errorf("List: %v, %v", entries, err)
	}
}

// TestOnOneServer's parts share a server, which takes seconds to make.
func TestOnOneServer(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, unsynced)
	for name, f := range map[string]func(*testing.T, site){
		"ReadsVersion1AndRefusesVersion2":  readsVersion1AndRefusesVersion2,
		"RunsOnTablesMadeByHand":           runsOnTablesMadeByHand,
		"LeavesOthersTablesAlone":          leavesOthersTablesAlone,
		"SweepsInBatchesAndWaitsForNoLock": sweepsInBatchesAndWaitsForNoLock,
		"MessageThatCommitsLateArrives":    messageThatCommitsLateArrives,
		"FailedMessageLeavesNoGap":         failedMessageLeavesNoGap,
		"SubscriberLearnsOfASweptMessage":  subscriberLearnsOfASweptMessage,
		"ClosedIdleConnectionsFailNoCall":  closedIdleConnectionsFailNoCall,
		"LostReplyIsNoConflict":            func(t *testing.T, s site) { lostReplyIsNoConflict(t, server, s) },
		"CallsEndWithTheirContextInAStall": func(t *testing.T, s site) { callsEndWithTheirContextInAStall(t, server, s) },
	} {
		t.Run(name, func(t *testing.T) { eachDriver(t, server, f) })
	}
}

func readsVersion1AndRefusesVersion2(t *testing.T, site site) {
	golden, err := os.ReadFile("../../../store/pgstore/testdata/v1.sql")
	must(t, err)
	site.run(t, string(golden))
	s, expires := site.open(t), time.Date(2200, 1, 1, 0, 0, 0, 123e6, time.UTC)
	if entries, err := s.List(t.Context(), "owner", ""); len(entries) != 3 {
		t.Errorf("List: %v, %v", entries, err)
	}
	for name, want := range map[string]string{
		"cart":   `123456789abcdef "{\"items\":[\"tea\"]}"`,
		"binary": `fedcba9876543210 "\x00\xff:\n"`,
		"empty":  `1 ""`,
	} {
		r, rev, err := s.Get(t.Context(), store.Key{Owner: "owner", Name: name})
		if got := fmt.Sprintf("%x %q", rev, r.Value); got != want || !r.Expires.Equal(expires) {
			t.Errorf("%s: %s until %v, error %v", name, got, r.Expires, err)
		}
	}
	wantMessages(t, s, func() { must(t, s.Publish(t.Context(), "topic", []byte("later"))) }, "later")
	site.await(t, `SELECT count(*) = 1 FROM mcpctx_messages WHERE id = 8 AND topic = 'topic' AND body = 'later'`)

	site.run(t, `UPDATE mcpctx_version SET version = 2`)
	if _, err := pgstore.New(t.Context(), site.connect(t), &pgstore.Options{Prefix: site.prefix}); !strings.Contains(fmt.Sprint(err), "version 2") {
		t.Errorf("New: %v", err)
	}
}

func runsOnTablesMadeByHand(t *testing.T, admin site) {
	name := strings.ToLower(admin.prefix) // of a role, and of a schema
	admin.run(t, fmt.Sprintf(`CREATE ROLE %[1]s LOGIN; CREATE SCHEMA %[1]s; GRANT USAGE ON SCHEMA %[1]s TO %[1]s`, name))
	admin.prefix = name + ".mcpctx_"
	limited := site{admin.driver, strings.Replace(admin.url, "postgres@", name+"@", 1), admin.prefix}
	if _, err := pgstore.New(t.Context(), limited.connect(t), &pgstore.Options{Prefix: limited.prefix}); !strings.Contains(fmt.Sprint(err), "pgstore.Schema") {
		t.Errorf("New without tables: %v", err)
	}

	admin.run(t, schema(t)+fmt.Sprintf(`GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA %[1]s TO %[1]s;
		INSERT INTO mcpctx_records VALUES ('owner', 'expired', 1, 1, '')`, name))
	s := limited.open(t)
	swap(t, s, swap(t, s, swap(t, s, 0, record("first")), record("second")), nil)
	wantMessages(t, s, func() { must(t, s.Publish(t.Context(), "topic", []byte("hello"))) }, "hello")
	admin.await(t, `SELECT count(*) = 0 FROM mcpctx_records`)
}

func leavesOthersTablesAlone(t *testing.T, site site) {
	site.run(t, `CREATE TABLE mcpctx_messages (theirs text)`)
	if _, err := pgstore.New(t.Context(), site.connect(t), &pgstore.Options{Prefix: site.prefix}); !strings.Contains(fmt.Sprint(err), "Options.Prefix") {
		t.Errorf("New: %v", err)
	}
	site.await(t, `SELECT to_regclass('mcpctx_version') IS NULL AND to_regclass('mcpctx_records') IS NULL`)
}

func sweepsInBatchesAndWaitsForNoLock(t *testing.T, site site) {
	site.run(t, schema(t)+`
		INSERT INTO mcpctx_records SELECT 'old', i, i, i, '' FROM generate_series(1, 1000) i;
		INSERT INTO mcpctx_records VALUES ('owner', 'name', 1, 7258118400123, 'stays');
		INSERT INTO mcpctx_messages SELECT i, 'topic', '', i FROM generate_series(1, 1000) i;
		INSERT INTO mcpctx_messages VALUES (1001, 'topic', '', 7258118400123);
		CREATE FUNCTION mcpctx_small() RETURNS trigger LANGUAGE plpgsql AS $$
			BEGIN ASSERT (SELECT count(*) FROM gone) <= 200; RETURN NULL; END $$;
		CREATE TRIGGER small AFTER DELETE ON mcpctx_records REFERENCING OLD TABLE AS gone EXECUTE FUNCTION mcpctx_small();
		CREATE TRIGGER small AFTER DELETE ON mcpctx_messages REFERENCING OLD TABLE AS gone EXECUTE FUNCTION mcpctx_small()`)
	holder, err := site.connect(t).Begin()
	must(t, err)
	defer holder.Rollback() //nolint:errcheck // it only holds a lock
	_, err = holder.Exec(site.named(`SELECT FROM mcpctx_records WHERE name = '1' FOR UPDATE`))
	must(t, err)

	s := site.open(t)
	site.await(t, `SELECT count(*) = 2 AND (SELECT array_agg(id) = '{1001}' FROM mcpctx_messages) FROM mcpctx_records`)
	wantValue(t, s, "stays")
}
