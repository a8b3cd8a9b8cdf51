package session

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/mcpctx/mcpctx/internal/digest"
	"github.com/mcpctx/mcpctx/internal/protocol"
	"github.com/mcpctx/mcpctx/internal/record"
	"github.com/mcpctx/mcpctx/internal/session/backend"
	"github.com/mcpctx/mcpctx/internal/session/durable"
)

// With a store, the client's id is ours and the same on every replica. An entry is then
// only this process's copy of the session, and the handler knows it by an id of its own.

// A durableRequest is a request in a durable session, and the watch on its response.
type durableRequest struct {
	*request
	params  durable.Params
	sdk     *backend.Session // the one that the request was sent to; nil for initialize
	outcome outcome
}

type outcome uint8

const (
	answered    outcome = iota // the handler's answer goes to the client
	mayRetry                   // a 404 would be held back
	retry                      // a 404 was held back
	initialized                // the handler has accepted initialize
)

// newEntry adds a copy of the session id, in the slot that q has taken. The caller holds t.mu.
func (s *storedSessions) newEntry(q *request, id, key string, r *durable.Record) *entry {
	var client struct{ Name, Version string }
	_ = json.Unmarshal(r.Initialize.ClientInfo, &client) // The handler judges the params.
	stored := &record.Durable{Store: s.table.opts.Store, Subscriptions: s.Subscriptions(key), ClientName: client.Name, ClientVersion: client.Version}
	e := &entry{key: key, Session: record.Session{ID: id, Durable: stored}}
	s.table.add(e, q)
	s.scheduleSweep(q.rec.Log())
	return e
}

// open stores a new session. That comes before the handler runs, so that no id is given out and then lost.
func (s *storedSessions) open(q *request, initialize *protocol.Message) error {
	t, id := s.table, uuid.NewString()
	key, r := digest.Session(id), durable.NewRecord(q.owner(), q.host()+pathOf(q.r), initialize.Params)
	if r == nil {
		return errBigInitialize
	}
	ctx, cancel := context.WithTimeout(q.ctx, t.opts.StoreTimeout)
	defer cancel()
	now := time.Now()
	err := s.Create(ctx, key, r)
	t.mu.Lock()
	if err = errors.Join(err, q.interrupted()); err != nil {
		defer t.mu.Unlock()
		t.spawn(func() { s.Discard(key, r) })
		return err
	}
	e := s.newEntry(q, id, key, r)
	e.reported = now
	t.mu.Unlock()
	q.announce(e)

	d := &durableRequest{request: q}
	defer func() {
		if d.outcome != initialized {
			t.mu.Lock()
			defer t.mu.Unlock()
			q.inEntry.Remove() // Or the end would cancel it, and hide why it failed.
			t.end(e, endFailed)
		}
	}()
	if err := s.Trim(ctx, r.Index, s); err != nil {
		return err
	}
	q.rec.Session, q.Observer = &e.Session, d
	q.next(&q.Writer, q.r, q.rec)
	q.Finish()
	return nil
}

// serve serves a request that names a session in its header.
func (s *storedSessions) serve(q *request) error {
	d := &durableRequest{request: q}
	authorized, err := d.enter()
	if !authorized {
		return q.serveUnknown(err)
	}
	lastID := protocol.First(q.r.Header, lastEventHeader)
	if err == nil {
		err = d.serve()
	}
	// A first GET is refused, since its handler may serve no streams, which on a second would be as fatal as the 503.
	if errors.Is(err, errClosed) && q.r.Method == http.MethodGet && lastID != "" {
		q.askToRetry(lastID)
		return nil
	}
	return err
}

// enter lets the request into the session q.id. The store is asked every time,
// since another replica may have ended the session or given it an owner.
func (d *durableRequest) enter() (authorized bool, _ error) {
	if uuid.Validate(d.id) != nil {
		return false, errUnknown
	}
	t, caller, key := d.table, d.owner(), digest.Session(d.id)
	ctx, cancel := context.WithTimeout(d.ctx, t.opts.StoreTimeout)
	defer cancel()
	var claims bool
	r, err := t.stored.Enter(ctx, key, d.r.Method != http.MethodDelete, func(r *durable.Record) error {
		claims = r.User == "" && caller.User != ""
		switch {
		case !r.IsAt(d.host() + pathOf(d.r)):
			return errOtherPath
		case claims:
			r.Bind(caller)
		case r.User != "" && caller.User == "":
			return errNoToken
		case r.User != caller.User:
			return errForeign
		}
		return nil
	})
	if err != nil {
		return false, err
	}
	if r == nil {
		t.stored.endCopy(key, endLost)
		return false, errUnknown
	}
	d.params = r.Initialize
	if err := d.enterCopy(key, r); err != nil {
		return true, err
	}
	if claims {
		// The session is the user's by now, so if this fails, their next initialize evicts the excess.
		logStoreError(d.rec.Log(), t.stored.Trim(ctx, r.Index, t.stored))
	}
	return true, nil
}

// enterCopy lets the request into this process's copy of a session, which it makes if need be.
func (d *durableRequest) enterCopy(key string, r *durable.Record) error {
	t := d.table
	t.mu.Lock()
	if e := t.entries[key]; e != nil {
		defer t.mu.Unlock()
		return t.enter(e, d.request)
	}
	err := d.interrupted()
	if err == nil {
		err = t.reserve(d.request, 1, weigh(r.Initialize.JSON()).weight)
	}
	if err != nil {
		t.mu.Unlock()
		return err
	}
	e := t.stored.newEntry(d.request, strings.Clone(d.id), key, r)
	t.mu.Unlock()
	d.announce(e)
	return nil
}
