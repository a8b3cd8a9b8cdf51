package signout

import (
	"context"
	"sync"
	"time"

	"github.com/mcpctx/mcpctx/internal/digest"
	"github.com/mcpctx/mcpctx/internal/list"
	"github.com/mcpctx/mcpctx/internal/record"
)

// calls is the requests, streams and calls of verified users that are running.
//
// Sign-outs are rare and requests are many. So a request only joins unsorted, and
// it is a sign-out that works out the users of those that it finds still there.
type calls struct {
	mu       sync.Mutex
	unsorted list.List[call]
	byUser   map[string]*list.List[call]
}

type call struct {
	claims *record.Claims
	since  time.Time
	cancel context.CancelCauseFunc
	user   *string // its key in byUser, or nil while it is not there
	node   list.Node[call]
}

func (cs *calls) add(claims *record.Claims, cancel context.CancelCauseFunc) (remove func()) {
	c := &call{claims: claims, since: claims.Since(), cancel: cancel}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.unsorted.Push(&c.node, c)
	return func() {
		cs.mu.Lock()
		defer cs.mu.Unlock()
		c.node.Remove()
		if c.user != nil && cs.byUser[*c.user].Oldest() == nil {
			delete(cs.byUser, *c.user)
		}
		c.user = nil
	}
}

// cancel cancels the calls of user that date from the given time or before.
func (cs *calls) cancel(user string, until time.Time) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for _, c := range cs.unsorted.Values() {
		owner := digest.User(c.claims.User())
		if cs.byUser[owner] == nil {
			cs.byUser[owner] = new(list.List[call])
		}
		cs.byUser[owner].Push(&c.node, c)
		c.user = &owner
	}
	if cs.byUser[user] == nil {
		return
	}
	for _, c := range cs.byUser[user].Values() {
		if !c.since.After(until) {
			c.cancel(errSignedOut)
		}
	}
}
