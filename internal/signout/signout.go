// Package signout refuses the tokens of users who have been signed out, and cancels their running calls.
//
// A sign-out is a mark: a user and a time. Each replica holds every mark in memory, so checking a
// request costs a hash and a map lookup. A new mark is written to the store, and then announced
// to the other replicas through package bus. A replica reads all the marks when it starts, and
// again whenever it may have missed an announcement. A user is known only by their digest.
package signout

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/mcpctx/mcpctx/internal/bus"
	"github.com/mcpctx/mcpctx/internal/chain"
	"github.com/mcpctx/mcpctx/internal/digest"
	"github.com/mcpctx/mcpctx/internal/kv"
	"github.com/mcpctx/mcpctx/internal/list"
	"github.com/mcpctx/mcpctx/internal/record"
	"github.com/mcpctx/mcpctx/internal/refusal"
	"github.com/mcpctx/mcpctx/store"
)

// freeingTime is how long SignOut waits for the hooks of the sessions that it has ended.
const freeingTime = 5 * time.Second

var errSignedOut = &refusal.Error{
	Status: http.StatusUnauthorized, Reason: refusal.SignedOut, Challenge: &refusal.Challenge{Error: "invalid_token"},
	Text: "the user has been signed out; sign in again",
}

// Sessions is what a List needs of the session table. A user is a digest.User.
type Sessions interface {
	EndUser(user string, until time.Time) (freed []<-chan struct{})
	PurgeUser(ctx context.Context, user string) error
}

// Config describes a [List].
type Config struct {
	Store    store.Store // nil keeps the marks in this process
	Records  *kv.Client  // of Store
	Remember time.Duration
	Sessions Sessions
	Logger   *slog.Logger
}

// A List is the sign-outs that one replica knows. It does not use the store until it is first asked.
type List struct {
	config Config
	topic  func() *bus.Topic[mark]
	calls  calls

	mu      sync.RWMutex
	marks   map[string]time.Time // by user
	pruneAt int                  // the number of marks at which the expired ones are next dropped
}

// New returns a List.
func New(config Config) *List {
	l := &List{config: config, marks: map[string]time.Time{}}
	l.calls.byUser = map[string]*list.List[call]{}
	l.topic = sync.OnceValue(func() *bus.Topic[mark] {
		return bus.Open(bus.Config[mark]{Store: config.Store, Name: "signout", Receive: l.receive, CatchUp: l.catchUp, Logger: config.Logger})
	})
	return l
}

// Close stops listening to the other replicas.
func (l *List) Close() { l.topic().Close() }

// Middleware refuses a token that was issued before its user's sign-out. It comes after Auth.
func (l *List) Middleware() func(http.Handler) http.Handler {
	return chain.Link(func(w http.ResponseWriter, r *http.Request, rec *record.Record, next chain.Handler) {
		if rec.Claims == nil {
			next(w, r, rec)
		} else if err := l.topic().Wait(r.Context()); err != nil {
			chain.Refuse(w, r, rec, refusal.Unavailable(refusal.StoreUnavailable, "the token could not be checked", "the sign-outs could not be read: "+err.Error()))
		} else if l.Refuses(rec.Claims) {
			chain.Refuse(w, r, rec, errSignedOut)
		} else {
			next(w, r, rec)
		}
	})
}

// Refuses reports whether c was issued no later than the second of its user's sign-out.
func (l *List) Refuses(c *record.Claims) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if len(l.marks) == 0 || c.IssuedAt.IsZero() {
		return false
	}
	at, marked := l.marks[digest.User(c.User())]
	return marked && c.IssuedAt.Unix() <= at.Unix() && time.Since(at) < l.config.Remember
}

// Watch is record.Stack.Watch.
func (l *List) Watch(rec *record.Record, cancel context.CancelCauseFunc) (stop func()) {
	if rec.Claims == nil {
		return func() {}
	}
	stop = l.calls.add(rec.Claims, cancel)
	// The sign-out may have come since the middleware let the request pass.
	if l.Refuses(rec.Claims) {
		cancel(errSignedOut)
	}
	return stop
}

// SignOut signs u out on every replica. Once the mark is stored, the end of ctx does
// not stop it, since ctx may be that of a call which it is about to cancel.
func (l *List) SignOut(ctx context.Context, u record.User) error {
	m := mark{User: digest.User(u), At: time.Now().UnixNano()}
	if err := l.topic().Check(); err != nil {
		return err
	}
	if err := l.write(ctx, m); err != nil {
		return fmt.Errorf("the sign-out could not be written to Config.Store: %w", err)
	}
	ctx = context.WithoutCancel(ctx)
	l.note(m)
	freed := l.enforce(m)
	err := l.topic().Publish(ctx, m)
	if purgeErr := l.config.Sessions.PurgeUser(ctx, m.User); purgeErr != nil {
		err = errors.Join(err, fmt.Errorf("the user's sessions could not be erased from Session.Store: %w", purgeErr))
	}
	timeout := time.After(freeingTime)
	for _, done := range freed {
		select {
		case <-done:
		case <-timeout:
			return err
		}
	}
	return err
}

// receive applies a mark that any replica has made, unless it is known already.
func (l *List) receive(m mark) {
	if l.note(m) {
		l.enforce(m)
	}
}

// note remembers m, and reports whether it is news.
func (l *List) note(m mark) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !m.time().After(l.marks[m.User]) {
		return false
	}
	if len(l.marks) >= l.pruneAt {
		maps.DeleteFunc(l.marks, func(_ string, at time.Time) bool { return time.Since(at) >= l.config.Remember })
		l.pruneAt = 2 * len(l.marks)
	}
	l.marks[m.User] = m.time()
	return true
}

// enforce ends what m's user has running. The calls come first: a request that
// is opening a session is then either refused, or its session is there to be ended.
func (l *List) enforce(m mark) (freed []<-chan struct{}) {
	l.calls.cancel(m.User, m.time())
	return l.config.Sessions.EndUser(m.User, m.time())
}
