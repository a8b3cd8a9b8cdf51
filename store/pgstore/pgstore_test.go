package pgstore_test

// These tests need no PostgreSQL. Those with real servers and drivers are in internal/integration/pgstore.

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpctx/mcpctx/store"
	"github.com/mcpctx/mcpctx/store/pgstore"
)

// A script is a driver, and its connections. It gives its replies in turn, one to each statement but the sweeps.
type script struct {
	driver.Conn
	replies []reply
	written driver.Value // the revision of the latest swap
}

// A reply is an error, or else a row, or else a count of changed rows.
type reply struct {
	err     error
	row     []driver.Value
	changed int64
	ours    bool // the row begins with the revision of the latest swap
	delay   time.Duration
}

type state string

func (s state) Error() string    { return "error " + string(s) }
func (s state) SQLState() string { return string(s) }

func (s *script) Connect(context.Context) (driver.Conn, error) { return s, nil }
func (*script) Driver() driver.Driver                          { return nil }
func (*script) Close() error                                   { return nil }

func (s *script) next() reply {
	if len(s.replies) == 0 {
		return reply{err: driver.ErrBadConn}
	}
	r := s.replies[0]
	s.replies = s.replies[1:]
	time.Sleep(r.delay) // whatever the context says, as lib/pq does
	return r
}

func (s *script) ExecContext(_ context.Context, text string, args []driver.NamedValue) (driver.Result, error) {
	if strings.Contains(text, "SKIP LOCKED") {
		return driver.RowsAffected(0), nil
	}
	if len(args) > 2 {
		s.written = args[2].Value
	}
	r := s.next()
	return driver.RowsAffected(r.changed), r.err
}

func (s *script) QueryContext(context.Context, string, []driver.NamedValue) (driver.Rows, error) {
	r := s.next()
	if r.ours {
		r.row[0] = s.written
	}
	return &rows{r.row}, r.err
}

type rows struct{ row []driver.Value }

func (r *rows) Columns() []string { return make([]string, len(r.row)) }
func (*rows) Close() error        { return nil }

func (r *rows) Next(into []driver.Value) error {
	if copy(into, r.row) == 0 || r.row == nil {
		return io.EOF
	}
	r.row = nil
	return nil
}

func version(n int64) reply { return reply{row: []driver.Value{n}} }

func open(t *testing.T, opts *pgstore.Options, replies ...reply) (*pgstore.Store, error) {
	db := sql.OpenDB(&script{replies: replies})
	t.Cleanup(func() { db.Close() })
	s, err := pgstore.New(t.Context(), db, opts)
	if err == nil {
		t.Cleanup(func() { s.Close() })
	}
	return s, err
}

func TestNewMakesItsTablesOrSaysWhyNot(t *testing.T) {
	missing, taken, denied := reply{err: state("42P01")}, reply{err: state("23505")}, reply{err: state("42501")}
	for name, c := range map[string]struct {
		opts    pgstore.Options
		replies []reply
		want    string
	}{
		"they are there":             {replies: []reply{version(1)}, want: "<nil>"},
		"they are missing":           {replies: []reply{missing, {}, version(1)}, want: "<nil>"},
		"another replica makes them": {replies: []reply{missing, taken, version(1)}, want: "<nil>"},
		"it may not make them":       {replies: []reply{missing, denied, missing}, want: "run the SQL of pgstore.Schema by hand"},
		"they are newer":             {replies: []reply{version(2)}, want: "upgrade mcpctx"},
		"they have no version":       {replies: []reply{version(0)}, want: "holds no version"},
		"a prefix with a schema":     {opts: pgstore.Options{Prefix: " App.Shop_ "}, replies: []reply{version(1)}, want: "<nil>"},
		"a prefix with SQL":          {opts: pgstore.Options{Prefix: "a; --"}, want: "Options.Prefix"},
		"a prefix as for Redis":      {opts: pgstore.Options{Prefix: "shop:"}, want: "Options.Prefix"},
		"a long prefix":              {opts: pgstore.Options{Prefix: strings.Repeat("x", 41)}, want: "Options.Prefix"},
		"a negative interval":        {opts: pgstore.Options{SweepInterval: -1}, want: "Options.SweepInterval"},
	} {
		if _, err := open(t, &c.opts, c.replies...); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: %v, want %s", name, err, c.want)
		}
	}
	if _, err := pgstore.New(t.Context(), nil, nil); !strings.Contains(fmt.Sprint(err), "sql.Open") {
		t.Errorf("no database: %v", err)
	}
}

func TestSwapTellsWhatItsRepliesMean(t *testing.T) {
	var (
		fault              = errors.New("a fault")
		written, unchanged = reply{changed: 1}, reply{}
		broken, clash      = reply{err: driver.ErrBadConn}, reply{err: state("40001")}
	)
	record := func(ours bool) reply { return reply{row: []driver.Value{int64(2), int64(0), []byte{}}, ours: ours} }
	for name, c := range map[string]struct {
		replies []reply
		want    error
	}{
		"written":                   {[]reply{written}, nil},
		"conflict":                  {[]reply{unchanged}, store.ErrConflict},
		"conflict after a clash":    {[]reply{clash, unchanged}, store.ErrConflict},
		"full":                      {[]reply{{err: state("53100")}}, store.ErrFull},
		"written when sent again":   {[]reply{{err: state("57P05")}, written}, nil},
		"written by the first send": {[]reply{broken, unchanged, record(true)}, nil},
		"written by someone":        {[]reply{broken, unchanged, record(false)}, fault},
		"always broken":             {nil, fault},
		"stalled":                   {[]reply{{changed: 1, delay: time.Minute}}, fault},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, err := open(t, nil, append([]reply{version(1)}, c.replies...)...)
			if err != nil {
				t.Fatal(err)
			}
			synctest.Wait()
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_, err = s.Swap(ctx, store.Key{Owner: "owner", Name: "name"}, 1, &store.Record{Expires: time.Now()})
			if err != nil && !errors.Is(err, store.ErrConflict) && !errors.Is(err, store.ErrFull) {
				err = fault
			}
			if !errors.Is(err, c.want) {
				t.Errorf("%s: %v, want %v", name, err, c.want)
			}
			time.Sleep(time.Minute) // a call that was left behind ends
		})
	}
}

func TestSchemaIsVersion1(t *testing.T) {
	golden, err := os.ReadFile("testdata/v1.sql")
	schema, schemaErr := pgstore.Schema(nil)
	if err := errors.Join(err, schemaErr); err != nil || !strings.HasPrefix(string(golden), schema+"\nINSERT INTO mcpctx_records") {
		t.Errorf("Schema differs from testdata/v1.sql; error %v", err)
	}
}

func TestSchemaRefusesAPrefixThatIsNoName(t *testing.T) {
	if schema, err := pgstore.Schema(&pgstore.Options{Prefix: "my shop"}); err == nil || !strings.Contains(err.Error(), "Options.Prefix") {
		t.Errorf("got %.30q and the error %v", schema, err)
	}
}
