package custom_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hostd/hostd/channelplugins/channeltest"
	"github.com/hostd/hostd/channelplugins/contract"
	"github.com/hostd/hostd/channelplugins/custom"
)

func TestMain(m *testing.M) { channeltest.Main(m, custom.Plugin) }

func TestConformance(t *testing.T) {
	t.Parallel()
	channeltest.Run(t, custom.Plugin, channeltest.Mode{
		Name:  "webhook",
		Start: func(t *testing.T, chats *channeltest.Chats) channeltest.Platform { return newBridge(t, chats, true) },
	})
}

func TestBridges(t *testing.T) {
	t.Parallel()
	host := channeltest.StartHost(t)
	connect := func(t *testing.T, full bool) (*bridge, *channeltest.Account, channeltest.Peer) {
		b := newBridge(t, &channeltest.Chats{}, full)
		account := host.Connect(t, "custom", b, nil)
		account.AwaitState("online")
		return b, account, b.NewPeer(channeltest.Direct)
	}
	channeltest.Together(t, map[string]func(*testing.T){
		"one with no features gets only messages, and no repeats": func(t *testing.T) {
			b, account, peer := connect(t, false)
			b.chats.Plan(peer.Chat.ID, channeltest.LoseAnswer)
			b.Post(channeltest.Incoming{From: peer, Text: "unsure"})
			channeltest.Await(t, "the send to be parked", func() bool { return len(account.Parked()) == 1 })
			account.Must(http.MethodPost, "/messages", contract.Outgoing{Chat: peer.Chat, Card: &contract.Card{Text: "A card"}}, nil)
			b.chats.AwaitText(t, peer.Chat.ID, "A card")
			if got := b.chats.Texts(peer.Chat.ID); len(got) != 2 || account.Parked()[0].Status != "uncertain" {
				t.Errorf("the chat has %q, and parked are %+v", got, account.Parked())
			}
		},
		"one that drops repeats needs no operator": func(t *testing.T) {
			b, account, peer := connect(t, true)
			b.chats.Plan(peer.Chat.ID, channeltest.LoseAnswer)
			b.Post(channeltest.Incoming{From: peer, Text: "unsure"})
			b.chats.AwaitText(t, peer.Chat.ID, "echo unsure")
			if account.AwaitIdle(); len(account.Parked()) > 0 {
				t.Errorf("parked are %+v", account.Parked())
			}
		},
		"one that moderates blocks text both ways": func(t *testing.T) {
			b, account, peer := connect(t, true)
			account.Configure(object{"features": []string{"moderation"}})
			for _, text := range []string{"rude", "secret", "fine"} {
				b.Post(channeltest.Incoming{From: peer, Text: text})
			}
			b.chats.AwaitText(t, peer.Chat.ID, "echo fine")
			if shown, turns := b.chats.Texts(peer.Chat.ID), host.Agent.Turns(account); len(shown) != 1 || len(turns) != 2 {
				t.Errorf("the chat has %q, and the agent was given %+v", shown, turns)
			}
		},
		"every event of a batch is answered": func(t *testing.T) {
			b, _, peer := connect(t, false)
			var events []object
			var want []string
			for n := range 20 {
				events, want = append(events, event(channeltest.Incoming{From: peer, Text: fmt.Sprint(n)})), append(want, fmt.Sprint("echo ", n))
			}
			b.deliver(append(events[:10:10], events...)...)
			b.chats.AwaitText(t, peer.Chat.ID, "echo 19")
			if got := b.chats.Texts(peer.Chat.ID); !slices.Equal(got, want) {
				t.Errorf("the chat has %q", got)
			}
		},
		"a route may go by the identity that it gives": func(t *testing.T) {
			b, account, peer := connect(t, true)
			account.Route(object{"type": "http", "url": b.server.URL + "/nobody", "error_reply": "wrong agent"})
			host.Must(t, http.MethodPut, "/channels/routes/vip", object{"tier": "identity_id", "match": "person-" + peer.SenderID, "agent": "echo"}, nil)
			b.Post(channeltest.Incoming{From: peer, Text: "it is me"})
			b.chats.AwaitText(t, peer.Chat.ID, "echo it is me")
		},
		"an agent is told the identity, for which the bridge is asked once": func(t *testing.T) {
			b, account, peer := connect(t, true)
			agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				turn, _ := io.ReadAll(r.Body)
				_, _ = fmt.Fprintf(w, `{"text": "known: %t"}`, strings.Contains(string(turn), `identified as \"person-`+peer.SenderID))
			}))
			defer agent.Close()
			account.Route(object{"type": "http", "url": agent.URL})
			b.Post(channeltest.Incoming{From: peer, Text: "it is me"})
			if b.chats.AwaitText(t, peer.Chat.ID, "known: true"); b.identified.Load() != 1 {
				t.Errorf("the bridge was asked %d times", b.identified.Load())
			}
		},
		"a bad request is refused whole, with its cause": func(t *testing.T) {
			b, account, _ := connect(t, false)
			const good = `{"id": "1", "chat": {"id": "c"}, "sender": {"id": "s"}, "text": "a"}`
			for body, want := range map[string]string{
				`{"events": []}`: "1 to 1000",
				`{"events": [` + good + `, {"id": "2"}]}`:      "events[1] needs chat.id",
				`{"events": [` + good + `, {"txet": "typo"}]}`: "txet",
			} {
				if err := b.post(t.Context(), time.Now(), []byte(body)); err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("%s: %v, want %q", body, err, want)
				}
			}
			if err := b.post(t.Context(), time.Now().Add(-time.Hour), []byte(`{"events": [`+good+`]}`)); err == nil || !strings.Contains(err.Error(), "401") {
				t.Errorf("a stale request: %v", err)
			}
			account.Must(http.MethodPost, "/webhook-test", nil, nil)
			if account.AwaitIdle(); len(host.Agent.Turns(account)) > 0 {
				t.Errorf("the agent was given %+v", host.Agent.Turns(account))
			}
		},
	})
}
