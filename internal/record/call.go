package record

import "cmp"

// A Call describes one JSON-RPC message. It converts to transportinfo.CallInfo.
type Call struct {
	Method        string
	ID            string
	Tool          string
	Prompt        string
	Resource      string
	ClientName    string
	ClientVersion string
	Meta          map[string]any
}

// SetTarget records what the call uses.
func (c *Call) SetTarget(t Target) {
	switch t.Kind {
	case Tool:
		c.Tool = t.Name
	case Prompt:
		c.Prompt = t.Name
	default:
		c.Resource = t.Name
	}
}

// SetCall makes r the record of call, and adds what the SDK's session may not know: what
// _meta says from MCP 2026-07-28 on, and the client of a durable session.
func (r *Record) SetCall(call *Call) {
	call.Meta = cloneObject(call.Meta) // The SDK gives its map to the handler, which may change it while an accessor reads.
	if s := r.Session; s != nil && s.Durable != nil && call.ClientName == "" {
		call.ClientName, call.ClientVersion = s.Durable.ClientName, s.Durable.ClientVersion
	}
	if client, ok := call.Meta["io.modelcontextprotocol/clientInfo"].(map[string]any); ok {
		call.ClientName, _ = client["name"].(string)
		call.ClientVersion, _ = client["version"].(string)
	}
	if r.Supplied && r.Exchange != nil {
		// The caller that an HTTP middleware supplied is this request's, so AsLocal must not keep it.
		r.Supplied, r.Ran = false, r.Ran|StepAuth
	}
	version, _ := call.Meta["io.modelcontextprotocol/protocolVersion"].(string)
	r.Call, r.Version = call, cmp.Or(version, r.Version)
}

// Clone returns a copy that shares nothing changeable with c.
func (c *Call) Clone() *Call {
	clone := *c
	clone.Meta = cloneObject(c.Meta)
	return &clone
}

func cloneObject(object map[string]any) map[string]any {
	if object == nil {
		return nil
	}
	clone := make(map[string]any, len(object))
	for name, v := range object {
		clone[name] = cloneJSON(v)
	}
	return clone
}

func cloneJSON(v any) any {
	switch v := v.(type) {
	case map[string]any:
		return cloneObject(v)
	case []any:
		clone := make([]any, len(v))
		for i := range v {
			clone[i] = cloneJSON(v[i])
		}
		return clone
	}
	return v
}
