package protocol

import (
	"net/http"
	"net/url"
	"strings"
	"time"
)

// Header names, in canonical form.
const (
	SessionHeader = "Mcp-Session-Id"
	VersionHeader = "Mcp-Protocol-Version"
	MethodHeader  = "Mcp-Method"
)

// ModernVersion is the first revision of MCP without sessions.
const ModernVersion = "2026-07-28"

// IsModern reports whether a version header names a revision without sessions.
// It must be a date: mcp-go opens a session for an initialize with any other text.
func IsModern(version string) bool {
	if version <= ModernVersion {
		return version == ModernVersion
	}
	_, err := time.Parse(time.DateOnly, version)
	return err == nil
}

// AllowsBatch reports whether a request with this version header, which may be empty, can hold several messages.
func AllowsBatch(version string) bool { return version < "2025-06-18" }

// First is Header.Get for a name that is already canonical.
func First(h http.Header, name string) string {
	if v := h[name]; len(v) > 0 {
		return v[0]
	}
	return ""
}

// QueryIDs returns the session ids in u's query. go-sdk spells the parameter
// sessionid, and mcp-go sessionId. It also finds those that url.ParseQuery drops,
// which a handler may read all the same, as it does under http.AllowQuerySemicolons.
func QueryIDs(u *url.URL) (ids []string) {
	for pair := range strings.FieldsFuncSeq(u.RawQuery, func(r rune) bool { return r == '&' || r == ';' }) {
		if name, value, _ := strings.Cut(pair, "="); strings.EqualFold(unescape(name), "sessionid") {
			ids = append(ids, unescape(value))
		}
	}
	return ids
}

func unescape(s string) string {
	if plain, err := url.QueryUnescape(s); err == nil {
		return plain
	}
	return s
}

// IsEventStream reports whether a response with header h is a stream of events.
func IsEventStream(h http.Header) bool {
	mediaType, _, _ := strings.Cut(First(h, "Content-Type"), ";")
	return strings.EqualFold(strings.TrimSpace(mediaType), "text/event-stream")
}

// AskedURL returns the URL that the client asked for, before any http.StripPrefix.
// A request made in process has only r.URL.
func AskedURL(r *http.Request) *url.URL {
	if u, err := url.ParseRequestURI(r.RequestURI); err == nil {
		return u
	}
	return r.URL
}
