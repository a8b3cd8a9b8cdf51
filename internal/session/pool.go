package session

import (
	"net/netip"
	"time"

	"github.com/mcpctx/mcpctx/internal/digest"
	"github.com/mcpctx/mcpctx/internal/list"
	"github.com/mcpctx/mcpctx/internal/record"
	"github.com/mcpctx/mcpctx/internal/session/durable"
)

// Everything in this file but owner needs the table's lock.

// A size is an amount of room. A session takes one place, and so does each stream but a
// session's first. The bytes are an estimate of their memory; see weight.go.
type size struct {
	places int
	bytes  int64
}

// A pool is limited room. Users have one, and anonymous callers another.
type pool struct {
	used, max size
	idle      list.List[entry]
}

func (p *pool) fits(more size) bool {
	return p.used.places+more.places <= p.max.places && p.used.bytes+more.bytes <= p.max.bytes
}

// A group is the part of a pool that one owner uses.
type group struct {
	pool
	owner  owner
	parent *pool
	busy   list.List[entry]
	slots  int
}

// A slot is the room that one session or stream has taken. The zero slot is none.
type slot struct {
	size
	group *group
}

// An owner is a user, or else the anonymous callers of one network.
type owner = durable.Owner

// owner returns whom the request counts against.
func (q *request) owner() owner {
	if q.rec.Claims != nil {
		return owner{User: digest.User(q.rec.Claims.User())}
	}
	ip := q.rec.IP
	if q.rec.Ran&record.StepClientIP == 0 {
		peer, _ := netip.ParseAddrPort(q.r.RemoteAddr)
		ip = peer.Addr()
	}
	return owner{Network: digest.Network(ip).Addr()}
}

// take returns a new slot of o's.
func (t *Table) take(o owner, need size) (slot, error) {
	if t.closed {
		return slot{}, errClosed
	}
	g := t.groups[o]
	if g == nil {
		g = &group{owner: o, parent: &t.users, pool: pool{max: size{t.opts.MaxPerUser, t.opts.MaxMemoryPerUser}}}
		if o.User == "" {
			g.parent = &t.anonymous
		}
		t.groups[o] = g
	}
	g.slots++
	t.pending++
	s := slot{group: g}
	err := t.grow(&s, need)
	if err != nil {
		t.free(&s)
	}
	return s, err
}

// grow adds to s. Where there is no room it ends idle sessions.
func (t *Table) grow(s *slot, more size) error {
	g := s.group
	for !g.fits(more) {
		if g.idle.Oldest() == nil {
			return errUserFull
		}
		t.drop(g.idle.Oldest(), endEvicted)
	}
	for !g.parent.fits(more) {
		if g.parent.idle.Oldest() == nil {
			return errFull
		}
		t.drop(victim(g.idle.Oldest(), g.parent.idle.Oldest()), endEvicted)
	}
	s.add(more.places, more.bytes)
	return nil
}

// inUse is how long after its last request a session surely still has a client.
const inUse = time.Minute

// victim chooses who pays for room in a full pool: the caller, with own, which is their longest
// idle session and may be nil, or whoever has the pool's longest idle one.
//
// A session in use never goes while a stale one stays. Otherwise idle time counts as many times over as
// the owner has sessions, so one with many pays first, and one with few keeps those that they use.
func victim(own, oldest *entry) *entry {
	if own == nil || time.Since(own.lastUse) < inUse && time.Since(oldest.lastUse) >= inUse {
		return oldest
	}
	score := func(e *entry) float64 {
		used := e.slot.group.used
		return float64(time.Since(e.lastUse)+1) * float64(max(int64(used.places), used.bytes/ordinaryWeight))
	}
	if score(own) > score(oldest) {
		return own
	}
	return oldest
}

func (s *slot) add(places int, bytes int64) {
	for _, total := range []*size{&s.size, &s.group.used, &s.group.parent.used} {
		total.places += places
		total.bytes += bytes
	}
}

// free gives s back, unless it is none.
func (t *Table) free(s *slot) {
	g := s.group
	if g == nil {
		return
	}
	s.add(-s.places, -s.bytes)
	s.group = nil
	g.slots--
	if g.slots == 0 {
		delete(t.groups, g.owner)
	}
	t.settle()
}
