package record

import (
	"bytes"
	"context"
	"strings"
	"sync/atomic"
)

// An Exchange is what all the copies of an HTTP request's record share: the
// facts that are learnt only after the wrapped handler has been called.
type Exchange struct {
	uri     string
	id      RequestID
	over    bool // it belongs to the remnant of a request that has returned
	opener  atomic.Bool
	kept    atomic.Bool  // see MarkKept
	handled atomic.Int32 // see CountHandledMessage
	opened  atomic.Pointer[Session]
	closer  atomic.Pointer[func()]
	parsed  atomic.Pointer[parsedBody] // nil once the request has returned

	innermost atomic.Pointer[Record]  // of the middleware that is nearest to the handler
	contexts  atomic.Pointer[carrier] // the newest of the list of contexts that HTTP middleware made

	// Adapter is room for what an adapter knows of the request's call.
	Adapter atomic.Value
}

// Begin is With for a new HTTP request to uri: the copy has an Exchange and an id of its own.
// Call [Exchange.Done] when the request returns.
func Begin(ctx context.Context, base *Record, uri string) (context.Context, *Record) {
	c, rec := carry(ctx, base)
	rec.Exchange = &Exchange{uri: uri}
	rec.RequestID = &rec.Exchange.id
	rec.Exchange.innermost.Store(rec)
	rec.Exchange.track(c)
	return c, rec
}

// Continue is With for a later middleware of base's request.
func Continue(ctx context.Context, base *Record) (context.Context, *Record) {
	c, rec := carry(ctx, base)
	rec.Exchange.innermost.Store(rec)
	rec.Exchange.track(c)
	return c, rec
}

// MakeUp is Begin for a request that the session table sends in a client's name.
func MakeUp(ctx context.Context, base *Record, uri string) (context.Context, *Record) {
	ctx, rec := Begin(ctx, base, uri)
	rec.MadeUp = true
	return ctx, rec
}

// Serves reports whether x is that of a running request to uri.
func (x *Exchange) Serves(uri string) bool { return !x.over && x.uri == uri }

// Path returns the path of a running request, as the client sent it.
func (x *Exchange) Path() string {
	path, _, _ := strings.Cut(x.uri, "?")
	return path
}

// ReachedGoSDK reports whether the request has passed through the go-sdk adapter.
func (x *Exchange) ReachedGoSDK() bool { return x.innermost.Load().Ran&StepAdapter != 0 }

// CountHandledMessage notes that go-sdk has begun to handle one more of the request's messages.
func (x *Exchange) CountHandledMessage() { x.handled.Add(1) }

// HandledMessages returns how often CountHandledMessage has been called.
func (x *Exchange) HandledMessages() int32 { return x.handled.Load() }

// track notes a context that may be, or lead to, the one that the SDK is given.
func (x *Exchange) track(c *carrier) {
	if !x.over && !x.opener.Load() {
		c.older.Store(x.contexts.Swap(c))
	}
}

// Done notes that the request has returned. go-sdk keeps the context of a request that opened
// a session for as long as that session. So in such a context the record, with its token and
// headers, is now replaced by the little that a stale record still has to tell.
func (x *Exchange) Done() {
	x.parsed.Store(nil)
	if !x.opener.Load() && !x.kept.Load() {
		return
	}
	last := x.innermost.Load()
	remnant := &Record{
		Exchange: endedExchange, Kind: last.Kind, Ran: last.Ran, HostKnown: last.HostKnown, Policy: last.Policy, Stack: last.Stack,
	}
	remnant.Session, remnant.NoSession = last.CurrentSession()
	for c := x.contexts.Swap(nil); c != nil; c = c.older.Swap(nil) {
		c.rec.Store(remnant)
	}
}

// endedExchange is the Exchange of every remnant.
var endedExchange = &Exchange{over: true}

// MarkOpener notes that the request opened a session. go-sdk hands that
// request's context to every later call, so from now on its record is stale.
// s, which may be nil, is the session.
func (x *Exchange) MarkOpener(s *Session) {
	if s != nil {
		x.opened.Store(s)
	}
	x.opener.Store(true)
}

// MarkKept notes that go-sdk keeps the request's context, because a request that was made
// up in its name opened a session. The record stays good until [Exchange.Done].
func (x *Exchange) MarkKept() { x.kept.Store(true) }

// SetCloser lets an adapter say how to end, in its SDK, the session that the request opens.
func (x *Exchange) SetCloser(f func()) { x.closer.Store(&f) }

// Closer returns what SetCloser was given, or nil.
func (x *Exchange) Closer() func() {
	if f := x.closer.Load(); f != nil {
		return *f
	}
	return nil
}

// A parsedBody is a request's body, and what its one message asks of the server.
type parsedBody struct {
	data []byte
	use  Use
}

// SetParsed notes that the request's body is one message, which asks for use.
func (x *Exchange) SetParsed(body []byte, use Use) { x.parsed.Store(&parsedBody{body, use}) }

// Parsed returns what message asks for, if those very bytes were given to SetParsed.
// A handler inside the stack may have changed the body since.
func (x *Exchange) Parsed(message []byte) (_ Use, known bool) {
	if p := x.parsed.Load(); p != nil && bytes.Equal(p.data, message) {
		return p.use, true
	}
	return Use{}, false
}
