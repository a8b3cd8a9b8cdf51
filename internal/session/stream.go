package session

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/mcpctx/mcpctx/authctx"
	"github.com/mcpctx/mcpctx/internal/protocol"
	"github.com/mcpctx/mcpctx/internal/record"
	"github.com/mcpctx/mcpctx/internal/refusal"
	"github.com/mcpctx/mcpctx/internal/session/backend"
)

// recheckEvery is how often a stream's token is verified again, in case it has been revoked.
const recheckEvery = 15 * time.Second

// errToken is the cause with which a stream is cancelled when its token is no longer good.
var errToken = errors.New("the token of this stream has expired, or has been revoked")

// A stream is a response with no end of its own. It is ended when its token expires or is
// revoked, when its session ends, and at shutdown. The table's lock guards its fields.
type stream struct {
	claims          *record.Claims // nil if it is anonymous
	token           string
	deadline        time.Time // zero if there is none
	expiry, recheck *time.Timer

	path                     string // set if it is an SSE session
	meta                     int64  // the part of that session's slot that is for _meta; see chargeMeta
	stopShutdown, stopCutOff func() bool
	cutOff                   chan struct{} // closed when request.cutOff has returned
	ids                      *idWatch      // nil unless it is the GET of a streamable session
}

func (q *request) isStream() bool {
	if q.entry != nil && q.entry.sse != nil {
		return false // An SSE session has one stream, which carries the answers to all its POSTs.
	}
	// Both SDKs refuse a 2026-07-28 request whose Mcp-Method is not the body's.
	return q.r.Method == http.MethodGet || protocol.First(q.r.Header, protocol.MethodHeader) == protocol.Listen
}

// openStream makes the request a stream.
func (q *request) openStream() error {
	t, e := q.table, q.entry
	t.mu.Lock()
	defer t.mu.Unlock()
	places := 1
	switch {
	case e == nil || t.closed:
	case e.gone():
		return errEnded
	case q.rec.Claims == nil && !e.anonymous():
		return errNoToken
	case !slices.ContainsFunc(e.requests.Values(), func(other *request) bool { return other.stream != nil && other.slot.places == 0 }):
		places = 0 // A session's first stream shares its place.
	}
	if err := t.reserve(q, places, q.headerWeight); err != nil {
		return err
	}
	q.stream = &stream{cutOff: make(chan struct{})}
	q.follow(q.rec)
	q.stream.stopShutdown = context.AfterFunc(t.life, func() { q.cancel(nil) })
	w := q.ResponseWriter
	q.stream.stopCutOff = context.AfterFunc(q.ctx, func() { q.cutOff(w) })
	// Or nginx holds back the head of a silent stream, and go-sdk's client waits for it. mcp-go does not ask.
	q.Header().Set("X-Accel-Buffering", "no")
	if e != nil && q.r.Method == http.MethodGet {
		q.stream.ids = q.watchIDs()
	}
	return nil
}

// cutOff runs once a stream has been cancelled, and does not count on the handler to return.
func (q *request) cutOff(w http.ResponseWriter) {
	defer close(q.stream.cutOff)
	// A handler that is writing to a client that has stopped reading sees no cancellation.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(backend.Patience))
	q.stopStream()
}

// closeStream runs when the handler has returned.
func (q *request) closeStream() {
	s := q.stream
	s.stopShutdown()
	if s.stopCutOff() {
		q.stopStream()
		return
	}
	<-s.cutOff
	if s.ids != nil {
		s.ids.giveID()
	}
}

// stopStream stops the stream's timers and, if it is an SSE session, ends that.
func (q *request) stopStream() {
	t, reason := q.table, endDisconnected
	if errors.Is(context.Cause(q.ctx), errToken) {
		reason = endToken
	} else if r, ok := errors.AsType[*refusal.Error](q.interrupted()); ok && r.Reason == refusal.SignedOut {
		reason = endSignedOut
	} else if t.life.Err() != nil {
		reason = endShutdown
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	q.stream.stopTimers()
	if e := q.entry; e != nil && e.sse == q {
		t.end(e, reason)
	}
}

func (s *stream) stopTimers() {
	for _, timer := range []*time.Timer{s.expiry, s.recheck} {
		if timer != nil {
			timer.Stop()
		}
	}
	s.expiry, s.recheck = nil, nil
}

// deadline returns when the stream would end with rec's token, or zero for never.
func (q *request) deadline(rec *record.Record) time.Time {
	if rec.Claims == nil || rec.Claims.Expiry.IsZero() {
		return time.Time{}
	}
	var grace time.Duration
	// A token accepted within the leeway would otherwise make its client reconnect in a loop.
	if rec.Auth != nil && !rec.Claims.Expiry.After(time.Now()) {
		grace = rec.Auth.Leeway
	}
	// Only 2026-07-28 has listen streams. In an older revision the header would merely prolong a call.
	if q.post && protocol.IsModern(rec.Version) {
		grace = max(grace, q.table.opts.ListenPastExpiry)
	}
	return rec.Claims.Expiry.Add(grace)
}

// follow makes the stream last as long as rec's token. The caller holds the table's lock.
func (q *request) follow(rec *record.Record) {
	s := q.stream
	s.stopTimers()
	s.claims, s.token, s.deadline = rec.Claims, rec.Token, q.deadline(rec)
	if !s.deadline.IsZero() {
		s.expiry = time.AfterFunc(time.Until(s.deadline), func() { q.cancel(errToken) })
	}
	if rec.Token != "" && rec.Auth != nil && rec.Auth.Verify != nil {
		auth, claims, token := rec.Auth, rec.Claims, rec.Token
		s.recheck = time.AfterFunc(recheckEvery, func() { q.recheck(auth, claims, token) })
	}
}

// renew makes an SSE session's stream follow rec's token, if that is the newest. The stream is the
// session, so the client has no way to open it again with a new one. The caller holds the table's lock.
func (q *request) renew(rec *record.Record) {
	s, next := q.stream, q.deadline(rec)
	longer := next.IsZero() || !s.deadline.IsZero() && !next.Before(s.deadline)
	if rec.Claims != nil && (s.claims == nil || longer && (rec.Token != s.token || !next.Equal(s.deadline))) {
		q.follow(rec)
	}
}

// recheck ends the stream if its token has been revoked. An outage of the verifier does not.
func (q *request) recheck(auth *record.Auth, claims *record.Claims, token string) {
	// An issuer gives one answer for a revoked token and an expired one, and expiry has a timer of its own.
	if !claims.Expiry.IsZero() && time.Until(claims.Expiry) < recheckEvery+auth.Leeway {
		return
	}
	defer func() {
		if p := recover(); p != nil {
			q.rec.Log().Error("mcpctx: the verifier panicked on the token of an open stream")
			q.cancel(errToken)
		}
	}()
	_, err := auth.Verify(q.ctx, token)
	revoked := errors.Is(err, authctx.ErrInvalidToken) || errors.Is(err, authctx.ErrForbidden)

	q.table.mu.Lock()
	current := q.stream.recheck != nil && q.stream.token == token
	if current && !revoked {
		q.stream.recheck.Reset(recheckEvery)
	}
	q.table.mu.Unlock()
	if current && revoked {
		q.rec.Log().InfoContext(q.client, "mcpctx: stream ended", "cause", "its token is no longer accepted", "request_id", q.rec.RequestID.String())
		q.cancel(errToken)
	}
}

// closeAnonymousStreams follows the claim of e by a user. The caller holds the table's lock.
func (e *entry) closeAnonymousStreams() {
	for _, q := range e.requests.Values() {
		if q.stream != nil && q.stream.claims == nil && q != e.sse {
			q.cancel(nil)
		}
	}
}
