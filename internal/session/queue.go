package session

import (
	"net/http"

	"github.com/mcpctx/mcpctx/internal/protocol"
)

// go-sdk queues each message of a session in a slice, and never clears the places of those that it
// has handled. So a message stays in memory, with its URL and header, until the slice is replaced.
// Usually the slice has one place, and the next message replaces it. A batch leaves places to spare.

// A queue is an estimate of what go-sdk's queue holds for a session. The table's lock guards it.
//
// We cannot see when the slice is replaced, only when it must be full. So messages are counted in two
// generations. Once the older one's spare places are used up it is forgotten, and the newer one takes its place.
type queue struct {
	older, newer generation
	posts        int32 // counts the POSTs charged, so that one can tell whether another ended while it ran
}

// A generation is the messages of one or more POSTs in a row.
type generation struct {
	weight   int64
	heaviest int64 // the weight of its heaviest POST
	batched  int32 // the number of messages in its largest batch
	spare    int32 // at most how many more messages fit in the slice that holds them
}

// A queuedPOST is what one POST has done to the queue.
type queuedPOST struct {
	weight  int64
	batched int32 // the number of its messages, if it is a batch
	queued  int32 // how many of its messages are known to have been queued; a client's answers never are
	alone   bool  // no other POST ended while it ran, so it was queued after all that has been counted
}

// add counts p's messages.
func (held *queue) add(p queuedPOST) {
	held.posts++
	noSpare := p.batched == 0 && held.older.spare == 0 && held.newer == generation{}
	if noSpare && (p.queued == 0 || !p.alone) {
		held.older.weight = max(held.older.weight, p.weight) // The queue holds either this message or the one before.
		return
	}
	held.newer.heaviest, held.newer.batched = max(held.newer.heaviest, p.weight), max(held.newer.batched, p.batched)
	// POSTs that hold no call never end a generation, but the slice cannot hold more of them than it has places.
	batch := max(held.older.batched, held.newer.batched)
	held.newer.weight = min(held.newer.weight+p.weight, held.newer.heaviest*int64(1+batch+sparePlaces(batch)))
	held.newer.spare = max(held.newer.spare-p.queued, sparePlaces(p.batched))
	held.older.spare -= p.queued
	if held.older.spare < 0 {
		held.older, held.newer = held.newer, generation{}
	}
}

// sparePlaces returns at most how many places a batch leaves free. At worst the slice grows for the batch's last
// message, to twice the number that wait before it, and the allocator adds up to an eighth.
func sparePlaces(batched int32) int32 { return max(batched+batched/4-2, 0) }

// charge returns the part of the session's slot that is for the queue.
func (held *queue) charge() int64 {
	const ordinary = 8 << 10 // baseWeight allows for this much.
	return max(held.older.weight+held.newer.weight-ordinary, 0)
}

// chargeQueue runs when go-sdk has served a POST in a session. If there is no room for
// what the SDK keeps of it, it ends the session and returns false. The caller holds the table's lock.
func (q *request) chargeQueue() (fits bool) {
	t, e := q.table, q.entry
	if e.gone() || q.Status()/100 == 4 { // A message that is refused is not queued.
		return true
	}
	p := queuedPOST{weight: q.queuedWeight(), batched: q.weighed.batched.Load(), alone: q.postsBefore == e.queue.posts}
	if q.Status() == http.StatusOK { // It held a call.
		p.queued = max(q.rec.Exchange.HandledMessages(), 1)
	}
	before := e.queue.charge()
	e.queue.add(p)
	room, g := size{bytes: e.queue.charge() - before}, e.slot.group
	if room.bytes == 0 {
		return true
	}
	// It is too late to refuse a message that is over the limit for one request. It may still use room that is free.
	fits = (p.weight <= t.mostWeight() || g.fits(room) && g.parent.fits(room)) && t.grow(&e.slot, room) == nil
	if !fits {
		t.drop(e, endEvicted)
	}
	return fits
}

// queuedWeight returns the weight of the request as the queue holds it. The body is still undecoded there.
func (q *request) queuedWeight() int64 {
	body := q.weighed.read.Load()
	// The header leads to the request's record, unless the adapter has seen the only message that there can be.
	keepsRecord := protocol.AllowsBatch(q.rec.Version) || q.rec.Exchange.HandledMessages() == 0
	if keepsRecord && len(q.rec.Approvals) > 0 {
		body *= 2 // The record holds the arguments too, as Authorize saw them.
	}
	return body + int64(q.weighed.batched.Load())*containerWeight + q.headerWeight + int64(len(q.r.RequestURI))
}
