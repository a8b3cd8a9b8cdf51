package session

import (
	"io"
	"net/http"
	"sync/atomic"

	"github.com/mcpctx/mcpctx/internal/record"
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
	stream  bool // the request is a listen stream
	scale   scale
	read    atomic.Int64 // bytes
	charged atomic.Int64
	batched atomic.Int32 // the number of messages, if the body is a batch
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

// weigh weighs the next part of the body.
func (b *weighedBody) weigh(p []byte) {
	b.read.Add(int64(len(p)))
	b.scale.add(p)
	b.batched.Store(b.scale.batched)
}

// add weighs the next part of the body, and charges for what the SDK will keep.
func (b *weighedBody) add(p []byte) error {
	b.weigh(p)
	switch {
	case b.scale.kept:
		weight := b.keptWeight()
		return b.q.charge(weight, b.charged.Swap(weight))
	case b.sse && b.scale.meta > 0:
		return b.q.chargeMeta(b.scale.meta)
	}
	return nil
}

// keptWeight returns the weight of what stays in memory of a body that has one of keptMethods.
// A listen runs until it is cancelled, and for that long its record holds a copy of its _meta.
func (b *weighedBody) keptWeight() int64 {
	switch {
	case b.stream:
		return 2*b.scale.weight + b.scale.meta // mcp-go decodes a running request twice.
	case b.sse:
		return b.scale.weight + b.scale.meta // Here any message may be a listen.
	}
	return b.scale.weight
}

// watchBody charges the request's stream or session for what the SDK will keep of its body.
func (q *request) watchBody() error {
	q.weighed.q = q
	q.weighed.sse = q.entry != nil && q.entry.sse != nil
	q.weighed.stream = q.stream != nil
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
	if q.weighed.read.Load() == 0 { // watchBody skips a request that is not yet in a session.
		q.weighed.weigh(q.body.Bytes())
	}
	if q.weighed.scale.kept {
		return q.weighed.scale.weight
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
func weighHeader(h http.Header, rec *record.Record) (weight int64) {
	// Walking the map is slow, and the Headers middleware has usually made a flat copy of it.
	if rec.Fields != nil {
		for _, f := range rec.Fields {
			weight += int64(len(f.Name) + len(f.Value) + valueWeight)
		}
		return weight
	}
	for name, values := range h {
		for _, v := range values {
			weight += int64(len(name) + len(v) + valueWeight)
		}
	}
	return weight
}
