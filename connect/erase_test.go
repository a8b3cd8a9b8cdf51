package connect_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/mcpctx/mcpctx/connect"
	"github.com/mcpctx/mcpctx/internal/record"
	"github.com/mcpctx/mcpctx/state"
	"github.com/mcpctx/mcpctx/store"
)

func (w *world) wantNothingOfAnn() {
	w.Helper()
	if records := w.store.recordsOf("ann"); len(records) > 0 {
		w.Fatalf("the store has %v", records)
	}
}

// forget has another replica forget the user.
func (w *world) forget(name string) {
	w.Helper()
	if err := w.start(nil).manager.Forget(as(name), state.PerUser); err != nil {
		w.Fatal(err)
	}
}

// behindStack returns the context of a call that came through a stack, and a function that signs its token out.
func behindStack(name string) (_ context.Context, signOut func()) {
	var signedOut atomic.Bool
	ctx, rec := record.Derive(as(name))
	rec.Stack = &record.Stack{SignedOut: func(*record.Claims) bool { return signedOut.Load() }}
	return ctx, func() { signedOut.Store(true) }
}

func TestSignedOutJobGetsNoLink(t *testing.T) {
	inWorld(t, func(w *world) {
		w.connect("ann")
		job, signOut := behindStack("ann")
		kept := must(w.Client(job))
		signOut()
		must(get(job, kept, meURL)) // A sign-out alone leaves the account connected.
		w.forget("ann")

		_, err := w.Client(job)
		w.wantFailure(err, "signed out")
		for _, ctx := range []context.Context{job, context.Background()} {
			_, err = get(ctx, kept, meURL)
			w.wantFailure(err, "signed out")
		}
		w.wantNothingOfAnn()

		// Ann signs in again. Her new token gets a link, and the old one still does not.
		again, _ := behindStack("ann")
		_, err = get(again, kept, meURL)
		w.wantNeeded(err)
		_, err = w.Client(job)
		w.wantFailure(err, "signed out")
	})
}

func TestForgottenObjectGetsNoLink(t *testing.T) {
	inWorld(t, func(w *world) {
		w.connect("ann")
		live := state.NewLive(w.manager, "kept", state.PerUser, func(ctx context.Context) (heldClient, func() error, error) {
			client, err := w.Client(ctx)
			return heldClient{context.WithoutCancel(ctx), client}, nil, err
		}, nil)
		if err := live.Use(as("ann"), func(k heldClient) error {
			must(get(k.ctx, k.client, meURL))
			if err := w.manager.Forget(as("ann"), state.PerUser); err != nil {
				return err
			}
			_, err := w.Client(k.ctx)
			w.wantFailure(err, "forgotten")
			_, err = get(context.Background(), k.client, meURL)
			w.wantFailure(err, "forgotten")
			return nil
		}); err != nil {
			w.Fatal(err)
		}
		w.wantNothingOfAnn()
	})
}

func TestErasingCancelsAConnectionUnderWay(t *testing.T) {
	for name, erase := range erasers {
		for _, before := range []string{"no account", "an account"} {
			t.Run(name+"/"+before, func(t *testing.T) {
				inWorld(t, func(w *world) {
					link := w.link("ann")
					if before == "an account" {
						w.connect("ann")
					}
					w.provider.around = func(rw http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
						serve(rw, r)
						if err := erase(as("ann"), w.start(nil)); err != nil {
							w.Fatal(err)
						}
					}
					w.browser("ann").want(link, http.StatusGone, "was disconnected")
					w.wantNothingOfAnn()

					w.provider.around = nil
					w.connect("ann")
					w.wantAccount(w.replica, "ann")
				})
			})
		}
	}
}

// A steppedStore makes each call wait for its turn. It lists records in the order of their names.
type steppedStore struct {
	store.Store
	turn chan struct{}
}

func (s steppedStore) Get(ctx context.Context, key store.Key) (store.Record, store.Revision, error) {
	<-s.turn
	return s.Store.Get(ctx, key)
}

func (s steppedStore) Swap(ctx context.Context, key store.Key, old store.Revision, next *store.Record) (store.Revision, error) {
	<-s.turn
	return s.Store.Swap(ctx, key, old, next)
}

func (s steppedStore) List(ctx context.Context, owner, prefix string) ([]store.Entry, error) {
	<-s.turn
	entries, err := s.Store.List(ctx, owner, prefix)
	slices.SortFunc(entries, func(a, b store.Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, err
}

// stepped runs f with a new replica. step lets that make n calls to the store, and finish lets f end.
func (w *world) stepped(f func(*replica)) (step func(n int), finish func()) {
	turn, done := make(chan struct{}), make(chan struct{})
	m := state.New(&state.Options{Store: steppedStore{w.store, turn}})
	go func() {
		defer close(done)
		f(&replica{must(connect.New(m, "Files", w.config())), m})
	}()
	step = func(n int) {
		for range n {
			select {
			case turn <- struct{}{}:
				synctest.Wait()
			case <-done:
			}
		}
	}
	return step, func() { close(turn); <-done }
}

// The callback makes some of its calls to the store, the erasing makes some, and then each in turn makes the rest.
func TestErasingLeavesNothingWhereverItMeetsTheCallback(t *testing.T) {
	const calls = 14 // at least as many as either makes
	for name, erase := range erasers {
		for _, connected := range []bool{false, true} {
			for i := range calls * calls {
				inWorld(t, func(w *world) {
					ann := w.browser("ann")
					back := ann.next(ann.next(w.link("ann")))
					if connected {
						w.connect("ann")
					}
					stepCallback, finishCallback := w.stepped(func(r *replica) {
						w.replica = r
						if v := ann.step(http.MethodGet, back); v.status != http.StatusOK && v.status != http.StatusGone {
							w.Errorf("the callback gave %d", v.status)
						}
					})
					stepErasing, finishErasing := w.stepped(func(r *replica) {
						if err := erase(as("ann"), r); err != nil {
							w.Error(err)
						}
					})
					stepCallback(i / calls)
					stepErasing(i % calls)
					finishCallback()
					finishErasing()
					if records := w.store.recordsOf("ann"); len(records) > 0 {
						w.Fatalf("%s, connected %t, after %d and %d calls: the store has %v", name, connected, i/calls, i%calls, records)
					}
				})
			}
		}
	}
}

func TestFailedSecondConnectionKeepsTheAccount(t *testing.T) {
	inWorld(t, func(w *world) {
		ann := w.browser("ann")
		back := ann.next(ann.next(w.link("ann")))
		w.connect("ann")
		w.provider.around = func(rw http.ResponseWriter, _ *http.Request, _ http.HandlerFunc) {
			w.wantAccount(w.replica, "ann")
			ann.want(back, http.StatusGone, "already used")
			rw.WriteHeader(http.StatusServiceUnavailable)
		}
		ann.want(back, http.StatusBadGateway, "status 503")
		w.wantAccount(w.replica, "ann")
	})
}
