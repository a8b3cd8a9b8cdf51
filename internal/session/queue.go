package session

import "net/http"

// go-sdk queues each message of a session in a slice, and never clears the places of those that it
// has handled. So a message stays in memory, with its URL and header, until the slice is replaced.
// Usually the slice has one place, and the next message replaces it. A batch leaves places to spare.

// A queue is an estimate of what go-sdk's queue holds for a session. The table's lock guards it.
type queue struct {
	weight int64 // the part of the session's slot that is for this
	spare  int32 // how many more messages may join those that it holds
	posts  int32 // counts the POSTs charged, so that one can tell whether another ended while it ran
}

// chargeQueue runs when go-sdk has served a POST in a session. If there is no room for
// what the SDK keeps of it, it ends the session and returns false. The caller holds the table's lock.
func (q *request) chargeQueue() (fits bool) {
	const ordinary = 8 << 10 // baseWeight allows for this much.
	t, e := q.table, q.entry
	if e.gone() || q.Status()/100 == 4 { // A message that is refused is not queued.
		return true
	}
	weight, batched := q.queuedWeight(), q.weighed.batched.Load()
	more := max(weight-ordinary, 0)
	answered := q.Status() == http.StatusOK
	switch {
	case batched > 0:
		e.queue.spare += batched
	case e.queue.spare > 0:
		if answered { // Any other message may not have been queued.
			e.queue.spare--
		}
	case answered && q.postsBefore == e.queue.posts:
		more -= e.queue.weight // It was queued after all that has been charged, and so has replaced that.
	default:
		more = max(more-e.queue.weight, 0) // The queue holds either this message or the one before.
	}
	e.queue.posts++
	e.queue.weight += more
	if more == 0 {
		return true
	}
	// It is too late to refuse a message that is over the limit for one request. It may still use room that is free.
	room, g := size{bytes: more}, e.slot.group
	fits = (weight <= t.mostWeight() || g.fits(room) && g.parent.fits(room)) && t.grow(&e.slot, room) == nil
	if !fits {
		t.drop(e, endEvicted)
	}
	return fits
}

// queuedWeight returns the weight of the request as the queue holds it. The body is still undecoded there.
func (q *request) queuedWeight() int64 {
	body := q.weighed.read.Load()
	if q.body != nil {
		body *= 2 // The record may hold the arguments too, as Authorize saw them.
	}
	return body + int64(q.weighed.batched.Load())*containerWeight + q.headerWeight + int64(len(q.r.RequestURI))
}
