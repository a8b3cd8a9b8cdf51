package bench

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mcpctx/mcpctx/internal/e2e/harness"
	"github.com/mcpctx/mcpctx/internal/e2e/load"
)

// thinClient writes the same bytes to one connection for each call, but for the call's id, and
// the token and session id of each of callers in turn. Those must be as long as the first caller's.
// moreArguments is empty, or members of the call's arguments with a comma after each.
func thinClient(b *testing.B, ts *httptest.Server, moreArguments string, callers ...load.Request) func() error {
	const firstID = 1_000_000_000
	var request, body bytes.Buffer
	q := callers[0].Echo(firstID, greeting)
	q.Body = strings.Replace(q.Body, `"arg":`, moreArguments+`"arg":`, 1)
	if err := q.Outgoing(ts.URL + "/mcp").Write(&request); err != nil {
		b.Fatal(err)
	}
	id, idAt := firstID, bytes.LastIndex(request.Bytes(), fmt.Append(nil, firstID))
	tokenAt, sessionAt := strings.Index(request.String(), q.Token), strings.Index(request.String(), q.Session)
	conn := must(net.Dial("tcp", ts.Listener.Addr().String()))
	b.Cleanup(func() { conn.Close() })
	answers := bufio.NewReader(conn)
	return func() error {
		id++
		_ = fmt.Append(request.Bytes()[:idAt], id)
		caller := &callers[id%len(callers)]
		copy(request.Bytes()[tokenAt:], caller.Token)
		copy(request.Bytes()[sessionAt:], caller.Session)
		if _, err := conn.Write(request.Bytes()); err != nil {
			return err
		}
		resp, err := http.ReadResponse(answers, nil)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		body.Reset()
		if _, err = body.ReadFrom(resp.Body); err == nil && !bytes.Contains(body.Bytes(), []byte(`"text":"`+greeting+`"`)) {
			err = fmt.Errorf("%s: %s", resp.Status, &body)
		}
		return err
	}
}

func sdkClient(b *testing.B, sdk harness.SDK, transport harness.Transport, ts *httptest.Server, q load.Request) func() error {
	header := q.Header()
	for _, own := range []string{"Accept", "Accept-Encoding", "Content-Length", "Content-Type", "Mcp-Protocol-Version", "Mcp-Method", "Mcp-Name"} {
		header.Del(own)
	}
	client := harness.Dial(b, sdk, transport, ts.URL+"/mcp", header)
	return func() error {
		text, err := client.Use(b.Context(), harness.Tool, "echo", greeting)
		if err == nil && text != greeting {
			err = fmt.Errorf("the echo is %q", text)
		}
		return err
	}
}
