package transportinfo

import (
	"context"
	"net/http"
	"net/netip"
	"slices"

	"github.com/mcpctx/mcpctx/internal/record"
)

// Values is what [NewContext] supplies. A field left zero changes nothing.
type Values struct {
	Kind            Kind // default: that of ctx, else Streamable
	ProtocolVersion string
	Header          http.Header // credentials are withheld, as on a real request
	ClientIP        netip.Addr
	PathValues      map[string]string
	Call            *CallInfo
}

// NewContext returns a context in which this package's accessors return v.
// It is for tests, for transports of your own, and for the route values of a router
// other than chi and ServeMux. HTTP middleware may call it before or after the stack.
func NewContext(ctx context.Context, v Values) context.Context {
	ctx, rec := record.Derive(ctx)
	if rec.Kind == 0 {
		rec.Kind, rec.RequestID = record.Streamable, new(record.RequestID)
	}
	if i := slices.Index(kinds[:], v.Kind); i > 0 {
		rec.Kind = record.Kind(i)
	}
	if v.ProtocolVersion != "" {
		rec.Version = v.ProtocolVersion
	}
	if v.Header != nil {
		credentials := rec.Credentials
		if credentials == nil {
			credentials = new(record.Credentials)
		}
		rec.Capture(v.Header, credentials)
	}
	if v.ClientIP.IsValid() {
		rec.IP = v.ClientIP.Unmap()
		rec.Ran |= record.StepClientIP
	}
	rec.Route = slices.Clip(rec.Route)
	for name, value := range v.PathValues {
		rec.Route = append(rec.Route, record.Pair{Name: name, Value: value})
	}
	if v.Call != nil {
		rec.Call = (*record.Call)(v.Call).Clone()
	}
	return ctx
}
