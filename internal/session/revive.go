package session

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/mcpctx/mcpctx/internal/chain"
	"github.com/mcpctx/mcpctx/internal/digest"
	"github.com/mcpctx/mcpctx/internal/protocol"
	"github.com/mcpctx/mcpctx/internal/session/backend"
)

// serve passes the request on under the id that the handler knows.
func (d *durableRequest) serve() error {
	if d.r.Method == http.MethodDelete {
		return d.delete()
	}
	d.route = backend.Route(d.r)
	if d.post && !d.isStream() {
		if err := d.readBody(); err != nil {
			return err
		}
		if initialize := d.body.Initialize(); initialize != nil {
			return d.open(initialize)
		}
		d.warnOfStrayAnswer()
	}
	if err := d.prepare(); err != nil {
		return err
	}
	// The handler may have lost its session, to a timeout of its own. Then it gets another, once.
	for {
		lost := d.sdk
		if err := d.revive(); err != nil {
			return err
		}
		stateful := d.sdk.ID != ""
		if stateful && d.body != nil && d.sdk.Handshake(d.backend(), d.isInitialized()) {
			d.ResponseWriter.WriteHeader(http.StatusAccepted)
			return nil
		}
		d.outcome = answered
		if stateful && lost == nil && (d.body != nil || d.r.Method == http.MethodGet) {
			d.outcome = mayRetry
		}
		r := d.r.WithContext(d.ctx)
		if lost != nil {
			r = d.backend().Unrouted(r)
		}
		setID(r, d.sdk.ID)
		d.Writer = chain.Writer{ResponseWriter: d.ResponseWriter, Observer: d}
		d.next(&d.Writer, r, d.rec)
		d.Finish()
		if d.outcome != retry {
			return nil
		}
		if d.body != nil {
			d.body.Rewind()
		}
	}
}

func (d *durableRequest) delete() error {
	ctx, cancel := context.WithTimeout(d.client, d.table.opts.StoreTimeout)
	defer cancel()
	if err := d.table.stored.Remove(ctx, d.entry.key); err != nil {
		return err
	}
	d.endSession(endDeleted, false)
	d.ResponseWriter.WriteHeader(http.StatusNoContent)
	return nil
}

// revive sets d.sdk to the handler's session. If there is none, or only the one that
// d.sdk was before, one request replays the handshake and the others wait for it.
func (d *durableRequest) revive() error {
	t, e := d.table, d.entry
	t.mu.Lock()
	if e.gone() {
		// Do not forward: the closing SDK session would answer 404, though the stored one may still exist.
		defer t.mu.Unlock()
		if t.closed {
			return errClosed
		}
		return errEnded
	}
	replay := e.sdk == nil || e.sdk == d.sdk || e.sdk.Failed()
	if replay {
		t.replaceSDK(e, d.backend().Pending())
	}
	d.sdk = e.sdk
	t.mu.Unlock()
	if replay {
		d.sdk.Replay(d.backend(), d.params.JSON())
	}
	if !d.sdk.Wait(d.ctx) {
		return errRevival
	}
	return nil
}

// isInitialized reports whether the body is the notification that completes the handshake.
func (d *durableRequest) isInitialized() bool {
	var m struct{ Method string }
	data := d.body.Bytes()
	return bytes.Contains(data, []byte("initialized")) && json.Unmarshal(data, &m) == nil && m.Method == backend.Initialized
}

// warnOfStrayAnswer logs if the body answers a request that this process cannot have sent. The SDK drops it in silence.
func (d *durableRequest) warnOfStrayAnswer() {
	var m struct {
		Method string
		Result struct{ Action, Model string } // of an elicitation, and of a sampling
	}
	data := d.body.Bytes()
	mayAnswer := bytes.Contains(data, []byte(`"result"`)) || bytes.Contains(data, []byte(`"error"`))
	if !mayAnswer || json.Unmarshal(data, &m) != nil || m.Method != "" {
		return
	}
	d.table.mu.Lock()
	expected := slices.ContainsFunc(d.entry.requests.Values(), func(q *request) bool {
		// A call can ask anything. On a stream alone, a server sends pings and asks for roots.
		return q != d.request && (q.post || m.Result.Action+m.Result.Model == "")
	})
	d.table.mu.Unlock()
	if !expected {
		d.rec.Log().WarnContext(d.client, "mcpctx: a client's answer reached a replica where no call is waiting for it",
			"cause", "elicitation, sampling and roots need sticky routing before MCP 2026-07-28; hash on Mcp-Session-Id",
			"session_sent", digest.Fingerprint(d.id))
	}
}

// Responding implements chain.Observer.
func (d *durableRequest) Responding(status int, h http.Header) bool {
	id := protocol.First(h, protocol.SessionHeader)
	if d.sdk == nil || id != "" && id != d.sdk.ID {
		d.adopt(id)
	}
	if id != "" {
		h.Set(protocol.SessionHeader, d.entry.ID)
	}
	switch err := d.interrupted(); {
	case err != nil:
		d.refuse(err)
		return false
	case d.sdk == nil && status == http.StatusOK:
		d.outcome = initialized
		h.Set(protocol.SessionHeader, d.entry.ID)
		d.watchAnswer()
	case d.sdk == nil:
		h.Del(protocol.SessionHeader)
	case status == http.StatusNotFound && d.outcome == mayRetry && d.issued == nil:
		d.outcome = retry
		discardHead(h)
		return false
	case status == http.StatusBadRequest && d.r.Method == http.MethodGet && d.r.Header[lastEventHeader] != nil:
		// The event was another process's. At a 400, go-sdk's client would give up the session, not just the stream.
		d.emptyStream("id:\n\n")
		return false
	}
	return true
}

// adopt takes charge of a session that the handler has opened. Unless it is the one that
// initialize asked for, the handler has found an initialize where we found none, and it is closed.
func (d *durableRequest) adopt(id string) {
	t := d.table
	d.issued = d.backend().Issued(id)
	d.rec.Exchange.MarkOpener(nil)
	t.mu.Lock()
	defer t.mu.Unlock()
	if d.sdk == nil && !d.entry.gone() {
		t.replaceSDK(d.entry, d.issued)
	} else {
		t.spawn(d.issued.Close)
	}
}

// watchAnswer notes if initialize fails, which both SDKs report under a 200.
func (d *durableRequest) watchAnswer() {
	const mostBytes = 16 << 10
	var head []byte
	d.Tap = func(p []byte) bool {
		head = append(head, p[:min(len(p), mostBytes-len(head))]...)
		failed := isError(head)
		for line := range bytes.Lines(head) {
			data, isData := bytes.CutPrefix(line, []byte("data:"))
			failed = failed || isData && isError(data)
		}
		if failed {
			d.outcome = answered
		}
		if failed || len(head) == mostBytes {
			d.Tap = nil
		}
		return true
	}
}

// isError reports whether data is a JSON-RPC error.
func isError(data []byte) bool {
	var m struct{ Error *struct{} }
	return bytes.Contains(data, []byte(`"error"`)) && json.Unmarshal(data, &m) == nil && m.Error != nil
}
