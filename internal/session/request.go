package session

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/mcpctx/mcpctx/internal/chain"
	"github.com/mcpctx/mcpctx/internal/list"
	"github.com/mcpctx/mcpctx/internal/protocol"
	"github.com/mcpctx/mcpctx/internal/record"
	"github.com/mcpctx/mcpctx/internal/refusal"
	"github.com/mcpctx/mcpctx/internal/session/backend"
)

// A request is an HTTP request on its way through the table, and the watch on its response.
type request struct {
	chain.Writer
	table  *Table
	r      *http.Request
	rec    *record.Record
	next   chain.Handler
	client context.Context         // only the client ends it
	ctx    context.Context         // the handler's
	cancel context.CancelCauseFunc // a cause that is a refusal becomes the answer, unless that has begun

	id      string         // the session id that it names
	body    *protocol.Body // nil unless it has been read
	weighed weighedBody
	route   *chi.Context     // as it was before the handler ran, if the request may open a session
	issued  *backend.Session // what the handler opened for it
	// headerWeight is taken at the start, because go-sdk gives the header to handlers, which may change it at any time.
	headerWeight int64
	post         bool

	// These are written under the table's lock.
	late        bool  // it came during Shutdown, so it does not keep its session busy
	postsBefore int32 // its session's queue.posts, when it joined
	entry       *entry
	inEntry     list.Node[request]
	slot        slot // of its stream, or of the session that it is about to open
	stream      *stream
}

func (t *Table) serve(w http.ResponseWriter, r *http.Request, rec *record.Record, next chain.Handler) {
	if rec.Ran&record.StepSession != 0 {
		chain.Refuse(w, r, rec, refusal.Misordered("the request has passed Session already; is the handler wrapped twice?"))
		return
	}
	rec.Session, rec.NoSession = nil, record.ErrStateless
	q := &request{table: t, r: r, rec: rec, next: next, post: r.Method == http.MethodPost, client: r.Context()}
	q.Writer = chain.Writer{ResponseWriter: w, Observer: q}
	q.body, _ = r.Body.(*protocol.Body)
	q.headerWeight = weighHeader(r.Header, rec)

	q.ctx, q.cancel = context.WithCancelCause(q.client)
	defer q.cancel(nil)
	*r = *r.WithContext(q.ctx)
	if rec.Stack != nil && rec.Stack.Watch != nil {
		defer rec.Stack.Watch(rec, q.cancel)()
	}
	defer q.finish()
	if err := q.dispatch(); err != nil {
		q.refuse(err)
	}
}

func (q *request) leave() {
	q.table.mu.Lock()
	defer q.table.mu.Unlock()
	q.table.leave(q)
}

// forward passes the request on to the handler.
func (q *request) forward() error {
	if err := q.prepare(); err != nil {
		return err
	}
	q.next(&q.Writer, q.r, q.rec)
	q.Finish()
	return nil
}

// prepare makes the checks that all requests have in common, once their session is known.
func (q *request) prepare() error {
	if q.entry != nil {
		q.rec.Session = &q.entry.Session
	}
	switch {
	case q.isStream():
		if err := q.openStream(); err != nil || !q.post {
			return err
		}
	case !q.post || q.entry == nil:
		return nil
	case q.late && q.hasCalls():
		return errClosed
	}
	return q.watchBody()
}

// hasCalls reports whether the body may hold more than answers and notifications, which running calls may be waiting for.
func (q *request) hasCalls() bool {
	if q.readBody() != nil {
		return true
	}
	messages, refused := q.body.Messages()
	return refused != nil || slices.ContainsFunc(messages, func(m protocol.Message) bool { return !strings.HasPrefix(m.Method, "notifications/") })
}

func (q *request) readBody() error {
	body, refused := protocol.Read(q.ResponseWriter, q.r, q.table.opts.MaxBodyBytes, "SessionOptions.MaxBodyBytes")
	if refused != nil {
		return refused
	}
	q.body = body
	return nil
}

// Responding implements chain.Observer.
func (q *request) Responding(status int, h http.Header) bool {
	e, ok := q.entry, status < http.StatusMultipleChoices
	id := protocol.First(h, protocol.SessionHeader)
	var err error
	switch {
	case q.table.opts.Disabled:
	case id != "" && (e == nil || id != e.ID):
		err = q.learn(id, ok)
	case ok && e == nil && q.r.Method == http.MethodGet && protocol.IsEventStream(h):
		q.watchEndpoint()
	}
	if cause := q.interrupted(); cause != nil {
		err = cause
	}
	if err != nil {
		q.refuse(err)
		return false
	}
	// To other methods, a handler may answer 404 because it does not serve them.
	if status == http.StatusNotFound && q.post && e != nil && e.sse == nil {
		q.endSession(endLost, false)
	}
	return true
}

// endSession ends the request's session, and holds the response back until its state is freed, if that is soon.
func (q *request) endSession(reason string, closedInSDK bool) {
	t := q.table
	t.mu.Lock()
	if closedInSDK {
		q.entry.sdk = nil
	}
	freed := t.end(q.entry, reason)
	t.mu.Unlock()
	if freed != nil {
		select {
		case <-freed:
		case <-q.client.Done():
		case <-time.After(time.Second):
		}
	}
}

// finish gives back what the request holds, even after a panic in the handler.
func (q *request) finish() {
	if q.stream != nil {
		q.closeStream()
	}
	if q.issued != nil {
		q.issued.Opened(q.backend())
	}
	if q.entry == nil && q.stream == nil && q.slot.group == nil {
		return
	}
	t := q.table
	t.mu.Lock()
	ended := q.entry != nil && q.post && q.rec.Exchange.ReachedGoSDK() && !q.chargeQueue()
	t.leave(q)
	t.free(&q.slot)
	t.mu.Unlock()
	if ended {
		q.rec.Log().WarnContext(q.client, "mcpctx: session evicted", "request_id", q.rec.RequestID.String(),
			"cause", "go-sdk keeps a session's last message, and there is no room for this one; raise SessionOptions.MaxMemoryPerUser or MaxMemory")
	}
}

func (q *request) backend() backend.Client {
	return backend.Client{Handler: q.next, Request: q.r, Record: q.rec, Route: q.route}
}

// setID replaces the session id that the handler sees. Outer handlers share the header, so it is copied.
func setID(r *http.Request, id string) {
	r.Header = maps.Clone(r.Header)
	if id == "" {
		delete(r.Header, protocol.SessionHeader)
	} else {
		r.Header[protocol.SessionHeader] = []string{id}
	}
}
