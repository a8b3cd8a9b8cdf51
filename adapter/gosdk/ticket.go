package gosdk

import (
	"crypto/rand"
	"encoding/base64"
	"maps"
	"net/http"
	"runtime"
	"sync"
	"unsafe"
	"weak"

	"github.com/mcpctx/mcpctx/internal/chain"
	"github.com/mcpctx/mcpctx/internal/protocol"
	"github.com/mcpctx/mcpctx/internal/record"
)

// Of a request in a session, the SDK hands its calls only the header and the TokenInfo.
// So a random ticket in the header leads to the request's record.
const ticketHeader = "Mcpctx-Ticket"

// A ticket lives until its request has returned and its message has been given the record, which
// happen in either order: a notification's handler mostly starts after its request has returned.
// The ticket of what may be a batch, or of a message that the SDK drops, lives as long as any header that holds it.
type ticket struct {
	value [1]string  // the header's, which a handler can change
	text  ticketText // the bytes of that value: through them even a clone of the header keeps the ticket alive

	mu                             sync.Mutex
	mayBeBatch, returned, redeemed bool
	rec                            *record.Record
}

// A ticketText is 120 random bits, in base64url.
type ticketText [20]byte

var tickets sync.Map // ticketText → *ticket, or weak.Pointer[ticket] once its request has returned

// adapted marks a handler that needs no further Wrap.
type adapted struct{ chain.Handler }

// adapt returns the HTTP side of the adapter. prepare may change the request before h sees it, and give it a ticket.
func adapt(h http.Handler, prepare func(*http.Request, *record.Record) *ticket) http.Handler {
	next := chain.Next(h)
	return adapted{func(w http.ResponseWriter, r *http.Request, rec *record.Record) {
		rec.Ran |= record.StepAdapter
		if t := prepare(r, rec); t != nil {
			defer t.release()
		}
		if ctx := addTokenInfo(r, rec); ctx != nil {
			defer ctx.release()
		}
		next(w, r, rec)
	}}
}

func issueTicket(r *http.Request, rec *record.Record) *ticket {
	// Without a session the SDK uses the request's own context. A ticket that the client sent is always overwritten.
	if r.Header[protocol.SessionHeader] == nil && r.Header[ticketHeader] == nil {
		return nil
	}
	return addTicket(r, rec)
}

func addTicket(r *http.Request, rec *record.Record) *ticket {
	t := &ticket{rec: rec, mayBeBatch: protocol.AllowsBatch(protocol.First(r.Header, protocol.VersionHeader))}
	var random [15]byte
	_, _ = rand.Read(random[:]) // It never fails.
	base64.RawURLEncoding.Encode(t.text[:], random[:])
	t.value[0] = unsafe.String(&t.text[0], len(t.text))
	tickets.Store(t.text, t)
	r.Header = maps.Clone(r.Header)
	r.Header[ticketHeader] = t.value[:]
	return t
}

// release runs when t's request returns. The usual call has been served by then, and is spared the cost of a weak pointer.
func (t *ticket) release() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.returned = true
	if !t.dropIfUsed() {
		tickets.Store(t.text, weak.Make(t))
		runtime.AddCleanup(t, func(text ticketText) { tickets.Delete(text) }, t.text)
	}
}

// redeem returns the record of the request whose header is h, or nil.
func redeem(h http.Header) *record.Record {
	defer runtime.KeepAlive(h)
	var text ticketText
	copy(text[:], protocol.First(h, ticketHeader))
	found, _ := tickets.Load(text)
	t, _ := found.(*ticket)
	if w, ok := found.(weak.Pointer[ticket]); ok {
		t = w.Value()
	}
	if t == nil {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	rec := t.rec
	if rec != nil {
		rec.Exchange.CountHandledMessage()
	}
	t.redeemed = true
	t.dropIfUsed()
	return rec
}

// dropIfUsed ends t if nothing can need it any more. The SDK keeps the header
// of an idle session's last message, and that must not keep the record too.
func (t *ticket) dropIfUsed() bool {
	used := t.returned && t.redeemed && !t.mayBeBatch
	if used {
		t.rec = nil
		tickets.Delete(t.text)
	}
	return used
}
