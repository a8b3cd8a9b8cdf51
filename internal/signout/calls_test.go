package signout

import (
	"testing"
	"time"

	"github.com/mcpctx/mcpctx/internal/digest"
	"github.com/mcpctx/mcpctx/internal/record"
)

func TestCallThatHasReturnedIsNeitherCancelledNorKept(t *testing.T) {
	l, ann := New(Config{}), &record.Claims{Subject: "ann"}
	var cancelled []string
	watch := func(name string) (stop func()) {
		return l.Watch(&record.Record{Claims: ann}, func(error) { cancelled = append(cancelled, name) })
	}
	watch("returned before any sign-out")()
	stopEarly, stopLate := watch("returned after another user's sign-out"), watch("running")
	l.calls.cancel("another user", time.Now())
	stopEarly()

	l.calls.cancel(digest.User(ann.User()), time.Now())
	if len(cancelled) != 1 || cancelled[0] != "running" {
		t.Errorf("the sign-out cancelled %q, want only the running call", cancelled)
	}
	stopLate()
	stopLate() // A second call is harmless.
	if len(l.calls.byUser) > 0 || l.calls.unsorted.Oldest() != nil {
		t.Error("a call is still listed after all have returned")
	}
}
