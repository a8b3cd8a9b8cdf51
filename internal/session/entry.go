package session

import (
	"context"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/mcpctx/mcpctx/internal/list"
	"github.com/mcpctx/mcpctx/internal/record"
	"github.com/mcpctx/mcpctx/internal/session/backend"
)

// An entry is a session in the table. It is idle while no request runs in it.
type entry struct {
	record.Session
	key     string       // in Table.entries: the id, or for a durable session its digest
	host    string       // see request.host; unused if it is durable
	path    string       // where its requests must go
	sse     *request     // the stream that is the session, on that transport
	route   *chi.Context // as its opening request found it
	stack   *record.Stack
	started time.Time

	// The table's lock guards these.
	user            record.User
	clientID        string
	since           time.Time // the earlier of when user got the session, and when they got that token
	slot            slot      // none once it is gone
	queue           queue
	requests        list.List[request]
	lastUse         time.Time
	inGroup, inPool list.Node[entry]
	sdk             *backend.Session // nil if the handler holds nothing for it
	reported        time.Time        // the last use that the store has been told of
}

// Why a session ended, as its event says. audit.Event lists them.
const (
	endDeleted      = "deleted"      // by its client
	endDisconnected = "disconnected" // its SSE stream closed
	endToken        = "token"        // its SSE stream's token expired, or was revoked
	endIdle         = "idle"
	endEvicted      = "evicted"
	endShutdown     = "shutdown"
	endSignedOut    = "signed_out"
	endLost         = "lost"   // the handler or the store no longer has it
	endFailed       = "failed" // its initialize did
)

// The rest of this file needs the table's lock, but for reap.

func (e *entry) gone() bool      { return e.slot.group == nil }
func (e *entry) idle() bool      { return e.requests.Oldest() == nil }
func (e *entry) anonymous() bool { return e.user == record.User{} }

// add puts e in the table, in the slot that q has taken, and moves q into it.
func (t *Table) add(e *entry, q *request) {
	t.leave(q)
	e.stack, e.started, e.lastUse = q.rec.Stack, time.Now(), time.Now()
	e.slot, q.slot = q.slot, slot{}
	e.setUser(q.rec.Claims)
	t.entries[e.key] = e
	e.join(q)
}

func (e *entry) setUser(c *record.Claims) {
	if c != nil {
		// The client id may be a part of all the claims' text, which it would keep alive.
		e.user, e.clientID, e.since = c.User(), strings.Clone(c.ClientID), c.Since()
	}
}

// enter lets q into e, if it is the owner's. The first user of an anonymous session becomes its owner.
func (t *Table) enter(e *entry, q *request) error {
	switch user := q.rec.Claims.User(); {
	case user == e.user && t.closed:
		q.entry, q.late = e, true
	case user == e.user:
		e.join(q)
	case q.rec.Claims == nil:
		return errNoToken
	case !e.anonymous():
		return errForeign
	default:
		claimed, err := t.take(q.owner(), e.slot.size)
		if err != nil {
			return err
		}
		t.free(&e.slot)
		e.slot = claimed
		e.setUser(q.rec.Claims)
		e.Claim(user)
		e.closeAnonymousStreams()
		e.join(q)
	}
	return nil
}

func (e *entry) join(q *request) {
	q.entry, q.postsBefore = e, e.queue.posts
	e.requests.Push(&q.inEntry, q)
	e.slot.group.busy.Push(&e.inGroup, e)
	e.inPool.Remove()
}

// leave takes q out of its session, if it is in one.
func (t *Table) leave(q *request) {
	e := q.entry
	q.entry = nil
	q.inEntry.Remove()
	if e == nil || q.late || e.gone() {
		return
	}
	e.lastUse = time.Now()
	if !e.idle() {
		return
	}
	e.slot.group.idle.Push(&e.inGroup, e)
	e.slot.group.parent.idle.Push(&e.inPool, e)
	if t.closed {
		t.drop(e, endShutdown)
	} else if t.reaper == nil {
		t.reaper = time.AfterFunc(t.idleTimeout, t.reap)
	}
}

// reap ends the sessions that have been idle too long.
func (t *Table) reap() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.reaper = nil
	next := t.idleTimeout
	for _, p := range []*pool{&t.users, &t.anonymous} {
		for e := p.idle.Oldest(); e != nil; e = p.idle.Oldest() {
			if left := t.idleTimeout - time.Since(e.lastUse); left > 0 {
				next = min(next, left)
				break
			}
			t.drop(e, endIdle)
		}
	}
	if t.users.idle.Oldest() != nil || t.anonymous.idle.Oldest() != nil {
		t.reaper = time.AfterFunc(next, t.reap)
	}
}

// drop ends e for this process's own reasons. A durable session lives on in the store.
func (t *Table) drop(e *entry, reason string) {
	if e.Durable != nil {
		t.stored.report(e)
		t.remove(e, record.Dropped, reason)
	} else {
		t.end(e, reason)
	}
}

// end ends e for good. The channel, which is nil if e was gone already, is closed once its state is freed.
func (t *Table) end(e *entry, reason string) (freed <-chan struct{}) {
	return t.remove(e, record.Ended, reason)
}

func (t *Table) remove(e *entry, how record.End, reason string) (freed <-chan struct{}) {
	if e.gone() {
		return nil
	}
	defer t.free(&e.slot) // This comes last, or Shutdown could see nothing pending.
	delete(t.entries, e.key)
	e.inGroup.Remove()
	e.inPool.Remove()
	cause := errEnded
	if reason == endShutdown {
		cause = errClosed
	}
	for _, q := range e.requests.Values() {
		q.cancel(cause)
	}
	t.replaceSDK(e, nil)
	rec := &record.Record{Stack: e.stack, Session: &e.Session, Claims: e.user.Claims(), Ran: record.StepAuth | record.StepSession}
	if rec.Claims != nil {
		rec.Claims.ClientID = e.clientID
	}
	lasted := time.Since(e.started)
	return t.spawn(func() {
		e.Finish(how)
		if e.Durable != nil && how == record.Ended {
			logStoreError(rec.Log(), t.stored.Purge(e.key))
		}
		rec.Emit(context.Background(), record.Event{Kind: record.SessionEnd, Reason: reason, Duration: lasted})
	})
}

// replaceSDK makes s, which may be nil, the handler's session for e, and closes the one before it.
func (t *Table) replaceSDK(e *entry, s *backend.Session) {
	if e.sdk != nil {
		t.spawn(e.sdk.Close)
	}
	e.sdk = s
}
