package session

import (
	"bytes"
	"io"
	"net/http"
	"sync/atomic"
)

// An SDK keeps some of what a client sends for as long as the session or stream, and decoded
// JSON can take fifty times its length. So each is weighed. A weight is an estimate of memory,
// in bytes, that errs on the high side.
const (
	baseWeight     = 16 << 10 // a session or stream as such, in the SDK and here
	ordinaryWeight = 26 << 10 // more than a usual client's session weighs in all
)

// A weighedBody weighs a request's body as the handler reads it, so that a call in a session need
// not be buffered. If there is no room for what would be kept, the handler never gets the end of it.
type weighedBody struct {
	io.ReadCloser
	q       *request
	sse     bool // the request is in an SSE session
	scale   scale
	read    atomic.Int64 // bytes
	charged atomic.Int64
	batch   atomic.Bool
}

func (b *weighedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		if err := b.add(p[:n]); err != nil {
			b.q.cancel(err)
			return 0, err
		}
	}
	return n, err
}

// add weighs the next part of the body, and charges for what the SDK will keep.
func (b *weighedBody) add(p []byte) error {
	b.read.Add(int64(len(p)))
	b.scale.add(p)
	b.batch.Store(b.scale.batch)
	switch {
	case b.scale.kept:
		return b.q.charge(b.scale.weight, b.charged.Swap(b.scale.weight))
	case b.sse && b.scale.meta > 0:
		return b.q.chargeMeta(b.scale.meta)
	}
	return nil
}

// watchBody charges the request's stream or session for what the SDK will keep of its body.
func (q *request) watchBody() error {
	q.weighed.q, q.weighed.sse = q, q.entry != nil && q.entry.sse != nil
	if q.body != nil {
		return q.weighed.add(q.body.Bytes())
	}
	if q.r.Body != nil {
		q.weighed.ReadCloser, q.r.Body = q.r.Body, &q.weighed
	}
	return nil
}

// bodyWeight returns the weight of what the SDK keeps of the body, as far as that has been read.
func (q *request) bodyWeight() int64 {
	if q.body == nil {
		return q.weighed.charged.Load()
	}
	if s := weigh(q.body.Bytes()); s.kept {
		return s.weight
	}
	return 0
}

// charge makes room for a body of the given weight, of which a part has been charged before.
func (q *request) charge(weight, before int64) error {
	if weight == before {
		return nil
	}
	t := q.table
	t.mu.Lock()
	defer t.mu.Unlock()
	if q.stream != nil {
		weight, before = 2*weight, 2*before // mcp-go decodes a running request twice.
	}
	s := &q.slot
	if s.group == nil && q.entry != nil {
		s = &q.entry.slot
	}
	switch {
	case weight > t.mostWeight():
		return errTooHeavy
	case s.group == nil:
		return nil
	}
	return t.grow(s, size{bytes: weight - before})
}

// chargeMeta makes room for a message's _meta in an SSE session. There any message may speak 2026-07-28, and
// the SDK then keeps the client's info and capabilities, each until a later message replaces it. So the
// session pays for the heaviest _meta that it has sent, twice.
func (q *request) chargeMeta(weight int64) error {
	t := q.table
	t.mu.Lock()
	defer t.mu.Unlock()
	e, weight := q.entry, 2*weight
	switch {
	case weight > t.mostWeight():
		return errTooHeavy
	case e == nil || e.gone() || weight <= e.sse.stream.meta:
		return nil
	}
	err := t.grow(&e.slot, size{bytes: weight - e.sse.stream.meta})
	if err == nil {
		e.sse.stream.meta = weight
	}
	return err
}

// afterBatch is the lastMessage of a session in which no later message replaces an earlier one.
const afterBatch = -1

// chargeLastMessage runs when the handler of a POST in a session has returned. go-sdk keeps the text
// and the headers of the last message that it queued. If there is no room for them, it ends the
// session and returns false. The caller holds the table's lock.
func (q *request) chargeLastMessage() (fits bool) {
	const ordinary = 8 << 10 // baseWeight allows for this much.
	t, e, weight := q.table, q.entry, q.weighed.read.Load()
	if q.body != nil {
		weight = int64(len(q.body.Bytes()))
	}
	weight += q.headerWeight
	more := max(weight-ordinary, 0)
	// A batch leaves the SDK's queue with room to spare, so from then on a message joins those before it.
	if q.weighed.batch.Load() || q.body != nil && bytes.HasPrefix(bytes.TrimSpace(q.body.Bytes()), []byte("[")) {
		e.lastMessage = afterBatch
	}
	more -= max(e.lastMessage, 0)
	// Only an answer shows that this message was queued, and so has replaced the one before. A 413 shows that it was not.
	if e.gone() || more == 0 || more < 0 && q.Status() != http.StatusOK || q.Status() == http.StatusRequestEntityTooLarge {
		return true
	}
	if e.lastMessage != afterBatch {
		e.lastMessage += more
	}
	// It is too late to refuse a message that is over the limit for one request. It may still use room that is free.
	room, g := size{bytes: more}, e.slot.group
	fits = (weight <= t.mostWeight() || g.fits(room) && g.parent.fits(room)) && t.grow(&e.slot, room) == nil
	if !fits {
		t.drop(e, endEvicted)
	}
	return fits
}

// reserve takes a slot for q, with places and the given weight beside that of the URL. The caller holds t.mu.
func (t *Table) reserve(q *request, places int, weight int64) (err error) {
	// Whoever keeps a part of the URL keeps it all. The path is also kept decoded, and escaped at three times its length.
	weight += int64(len(q.r.Host) + len(q.r.RequestURI) + 6*len(pathOf(q.r)))
	if weight > t.mostWeight() {
		return errTooHeavy
	}
	q.slot, err = t.take(q.owner(), size{places, int64(places)*baseWeight + weight})
	return err
}

// mostWeight is the limit for one request, so that one cannot end many sessions.
func (t *Table) mostWeight() int64 { return min(t.opts.MaxMemoryPerUser, t.opts.MaxMemory) / 4 }

// weighHeader returns the weight of a request's header, which lives as long as the request does.
func weighHeader(h http.Header) (weight int64) {
	for name, values := range h {
		for _, v := range values {
			weight += int64(len(name) + len(v) + valueWeight)
		}
	}
	return weight
}
