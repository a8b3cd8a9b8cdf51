// Package record holds what is known about one request, in one context value.
//
// Handlers outlive their HTTP request, so a record is never pooled and holds no
// *http.Request. It is filled in before the user's code can see it and never
// changes afterwards: whoever adds a value later makes a copy.
//
// go-sdk runs every call of a session in the context of the request that opened it. That
// request's record therefore goes stale at the first byte of its response, and the
// accessors refuse to read a stale record. An adapter gives each call a fresh one.
package record

import (
	"context"
	"net/netip"
	"slices"
	"sync/atomic"
)

// Kind is a transport. The zero Kind is unknown.
type Kind uint8

// The transports.
const (
	Streamable Kind = iota + 1
	SSE
	Local
)

// Steps is a set of middlewares.
type Steps uint8

// The middlewares whose having run matters to an accessor or to a later middleware.
const (
	StepClientIP Steps = 1 << iota
	StepAuth
	StepSession
	StepAdapter
)

// A Pair is a header line or a route value.
type Pair struct{ Name, Value string }

// A Record is everything that the accessors can return for one request.
// Its getters accept a nil receiver.
type Record struct {
	Exchange *Exchange // nil unless a middleware began the record

	Kind      Kind
	Ran       Steps
	Current   bool // the reader is known to serve this very request, so it cannot be stale
	HostKnown bool // Origin accepted the Host header
	Supplied  bool // Claims came from authctx.NewContext
	MadeUp    bool // the session table sent this request, not a client

	RequestID *RequestID
	Version   string
	Route     []Pair
	Call      *Call
	Values    context.Context // the typed keys' values, apart from the context that may go stale

	Host        string
	Fields      []Pair
	Credentials *Credentials // nil unless the headers were captured
	IP          netip.Addr

	Auth   *Auth
	Claims *Claims
	Token  string

	Policy            Policy
	Approvals         []Approval // by ScopePolicy.Authorize, so that the gate need not ask it again
	ChallengeInResult bool       // ScopePolicy.ChallengeInResult has said so of this request

	Session   *Session
	NoSession error // why Session is nil, if that is known

	Resource *Resource
	Stack    *Stack // nil under middlewares that no mcpctx.Stack made

	Running   *Running                  // nil unless an adapter will say when the call returns
	Answer    func(message string) bool // in a test, answers Confirm in the user's place
	withdrawn *atomic.Bool              // see Lend
}

// RouteValue returns the innermost route value called name, or "".
func (r *Record) RouteValue(name string) string {
	for _, p := range slices.Backward(r.Route) {
		if p.Name == name {
			return p.Value
		}
	}
	return ""
}

// Stale reports whether the record may belong to an earlier request than the
// call that reads it.
func (r *Record) Stale() bool {
	return r != nil && r.Exchange != nil && (r.Exchange.over || !r.Current && r.Exchange.opener.Load())
}

// AsLocal returns the record of a call on a stdio or in-memory connection, whose
// context held r. The connection outlives any request that r describes, so of
// such a request only claims that the program supplied itself are kept.
func (r *Record) AsLocal(conn *Session) Record {
	var local Record
	switch {
	case r == nil:
	case r.Exchange == nil && r.Call == nil:
		local = *r
	case r.Supplied && !r.Stale():
		local.Claims, local.Supplied = r.Claims, true
	}
	local.Kind, local.RequestID = Local, new(RequestID)
	if local.Session == nil {
		local.Session, local.NoSession = conn, ErrNoLocalSession
	}
	return local
}
