// Package session is the table behind middleware.Session.
//
// The SDKs issue session ids, and believe whoever sends one back. The table watches each
// response for a new id, binds it to the caller and the path, and checks both on every later
// request. It also ends what the SDKs would keep for ever: a session that is idle or whose room
// is needed, and a stream whose token is no longer good. A session's end cancels its requests.
//
// A request's way starts in request.go, and dispatch.go finds its session. That is an [entry],
// which takes room in a [pool]. Package backend owns the SDK's side of each session. Package durable
// keeps sessions in a store, and the table's dealings with it are in durable.go, revive.go and sweep.go.
//
// One lock guards the whole table. It is never held while a handler, a store or a hook of
// the user's runs. An idle session has no goroutine and no timer of its own.
package session

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/mcpctx/mcpctx/internal/chain"
	"github.com/mcpctx/mcpctx/internal/setting"
	"github.com/mcpctx/mcpctx/internal/weburl"
)

// A Table holds the sessions and streams of one middleware.
type Table struct {
	// Site is the server's public URLs, if they are known. It is set before the first request.
	Site weburl.Site

	opts        Options
	idleTimeout time.Duration // of an entry
	stored      *storedSessions
	life        context.Context // ends when Shutdown is called
	stop        context.CancelFunc
	drained     context.Context // ends when the table is closed and nothing is pending
	drain       context.CancelFunc

	mu               sync.Mutex
	entries          map[string]*entry
	groups           map[owner]*group
	users, anonymous pool
	paths            map[string]bool // where the handler has issued ids
	reaper           *time.Timer     // nil unless it is due
	pending          int             // slots taken, and goroutines running
	closed           bool
}

// New returns an empty table, and tells c of each wrong option.
func New(c *setting.Checker, o Options) *Table {
	o.check(c)
	t := &Table{opts: o, idleTimeout: o.IdleTimeout, entries: map[string]*entry{}, groups: map[owner]*group{}, paths: map[string]bool{}}
	t.life, t.stop = context.WithCancel(context.Background())
	t.drained, t.drain = context.WithCancel(context.Background())
	t.users.max, t.anonymous.max = size{o.Max, o.MaxMemory}, size{o.MaxAnonymous, o.MaxMemory}
	if o.Store != nil {
		t.stored = newStoredSessions(t)
	}
	return t
}

// Middleware is middleware.Session on this table.
func (t *Table) Middleware() func(http.Handler) http.Handler { return chain.Link(t.serve) }

// Shutdown refuses new sessions, streams and calls in sessions. It ends the open streams, and
// each session when its requests are done. If ctx ends first, it ends the rest at once.
func (t *Table) Shutdown(ctx context.Context) (err error) {
	t.mu.Lock()
	if !t.closed {
		t.closed = true
		t.pending++
		if t.reaper != nil {
			t.reaper.Stop()
		}
		for _, e := range t.entries {
			if e.idle() {
				t.drop(e, endShutdown)
			}
		}
		t.settle()
	}
	t.mu.Unlock()
	t.stop()

	select {
	case <-t.drained.Done():
	case <-ctx.Done():
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pending > 0 {
		err = ctx.Err()
		for _, e := range t.entries {
			t.drop(e, endShutdown)
		}
	}
	if lost := t.stored.lost(); lost != nil {
		return errors.Join(err, lost)
	}
	return err
}

// EndUser ends the sessions of user, who is a digest.User, that date from the given time or
// before. It returns a channel for each, which is closed once its state is freed.
func (t *Table) EndUser(user string, until time.Time) (freed []<-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if g := t.groups[owner{User: user}]; g != nil {
		for _, e := range append(g.busy.Values(), g.idle.Values()...) {
			if !e.since.After(until) {
				freed = append(freed, t.end(e, endSignedOut))
			}
		}
	}
	return freed
}

// spawn runs f in a goroutine that Shutdown waits for. The caller holds t.mu.
func (t *Table) spawn(f func()) (done <-chan struct{}) {
	finished := make(chan struct{})
	t.pending++
	go func() {
		f()
		close(finished)
		t.mu.Lock()
		defer t.mu.Unlock()
		t.settle()
	}()
	return finished
}

// settle counts one pending thing as done. The caller holds t.mu.
func (t *Table) settle() {
	t.pending--
	if t.closed && t.pending == 0 {
		t.drain()
	}
}
