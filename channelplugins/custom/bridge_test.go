package custom_test

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/hostd/hostd/channelplugins/channeltest"
	"github.com/hostd/hostd/channelplugins/contract"
	"github.com/hostd/hostd/channelplugins/contract/markdown"
)

type object = map[string]any

// bridge is written from docs/channels/custom.md. It signs by hand, and refuses a field that the page does not list.
type bridge struct {
	t       *testing.T
	chats   *channeltest.Chats
	courier *channeltest.Courier
	server  *httptest.Server
	key     []byte
	// full turns on every feature, and has the bridge drop repeats. Otherwise it takes messages alone.
	full    bool
	webhook string
	posted  map[string]object
	// identified counts the calls of identify.
	identified atomic.Int64

	mu      sync.Mutex
	sent    map[string]string // a key → its message's id
	buttons map[string]string // a label → its value
	scanned bool
}

type call struct {
	Type      string `json:"type"`
	AccountID string `json:"account_id"`
	Key       string `json:"key"`
	Chat      struct {
		ID     string `json:"id"`
		Group  bool   `json:"group"`
		Thread string `json:"thread"`
	} `json:"chat"`
	ReplyTo   string               `json:"reply_to"`
	MessageID string               `json:"message_id"`
	Text      string               `json:"text"`
	Card      *contract.Card       `json:"card"`
	File      *contract.Attachment `json:"file"`
	Final     bool                 `json:"final"`
	Outbound  bool                 `json:"outbound"`
	Typing    bool                 `json:"typing"`
	Commands  []contract.Command   `json:"commands"`
	Sender    contract.Sender      `json:"sender"`
	Query     string               `json:"query"`
	Session   string               `json:"session"`
}

func newBridge(t *testing.T, chats *channeltest.Chats, full bool) *bridge {
	b := &bridge{
		t: t, chats: chats, courier: channeltest.NewCourier(t), key: []byte(rand.Text()), full: full,
		posted: map[string]object{}, sent: map[string]string{}, buttons: map[string]string{},
	}
	b.server = httptest.NewServer(b)
	t.Cleanup(b.server.Close)
	return b
}

func (b *bridge) signature(id, timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, b.key)
	fmt.Fprintf(mac, "%s.%s.%s", id, timestamp, body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func (b *bridge) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // A body that is cut short has the wrong signature.
	if r.Header.Get("Webhook-Signature") != b.signature(r.Header.Get("Webhook-Id"), r.Header.Get("Webhook-Timestamp"), body) {
		http.Error(w, "wrong signature", http.StatusUnauthorized)
		return
	}
	var c call
	if err := json.Unmarshal(body, &c, json.RejectUnknownMembers(true)); err != nil || r.Header.Get("Content-Type") != "application/json" ||
		utf8.RuneCountInString(c.Text) > 4096 || !b.full && (c.Type != "message" && c.Type != "ping" || c.Card != nil) {
		b.t.Errorf("the bridge cannot take %.200s: %v", body, err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if answer := b.answer(w, c); answer != nil {
		_ = json.MarshalWrite(w, answer)
	}
}

func (b *bridge) answer(w http.ResponseWriter, c call) object {
	switch c.Type {
	case "message", "draft":
		if c.MessageID == "" {
			return b.add(w, c)
		}
		fallthrough
	case "edit", "update_card":
		shown := b.show(c)
		b.chats.Change(c.MessageID, func(m *channeltest.Message) { m.Text, m.Buttons = shown.Text, shown.Buttons })
	case "recall":
		b.chats.Change(c.MessageID, func(m *channeltest.Message) { m.Recalled = true })
	case "react":
		b.chats.React(c.MessageID)
	case "pin":
		b.chats.Pin(c.MessageID)
	case "typing":
		b.chats.Typing(c.Chat.ID)
	case "search":
		return object{"contacts": []object{{"id": c.Query, "name": "Kim"}}}
	case "identify":
		b.identified.Add(1)
		return object{"id": "person-" + c.Sender.ID, "confidence": 1}
	case "review":
		return object{"allowed": c.Text != "rude" && (!c.Outbound || c.Text != "echo secret"), "reason": "house rules"}
	case "login":
		return object{"session": "s1", "content": "scan me", "expires_at": time.Now().Add(time.Minute)}
	case "login_status":
		return object{"done": b.scanned && c.Session == "s1"}
	}
	return nil
}

func (b *bridge) show(c call) channeltest.Message {
	shown := channeltest.Message{ID: rand.Text(), ChatID: c.Chat.ID, Text: markdown.Plain(c.Text), File: c.File}
	if c.Card != nil {
		shown.Text = c.Card.Title + "\n" + markdown.Plain(c.Card.Text)
		for _, button := range c.Card.Buttons {
			shown.Buttons, b.buttons[button.Label] = append(shown.Buttons, button.Label), button.Value
		}
	}
	return shown
}

func (b *bridge) add(w http.ResponseWriter, c call) object {
	fault := b.chats.NextFault(c.Chat.ID)
	switch fault {
	case channeltest.RateLimit:
		w.Header().Set("Retry-After", "0.05")
		w.WriteHeader(http.StatusTooManyRequests)
		return nil
	case channeltest.Refuse:
		http.Error(w, "no such person", http.StatusNotFound)
		return nil
	}
	if b.sent[c.Key] == "" || !b.full {
		shown := b.show(c)
		b.sent[c.Key] = shown.ID
		b.chats.Add(shown)
	}
	if fault == channeltest.LoseAnswer {
		panic(http.ErrAbortHandler)
	}
	return object{"message_id": b.sent[c.Key]}
}

// post signs a body as of some time, and posts it once.
func (b *bridge) post(ctx context.Context, at time.Time, body []byte) error {
	id, timestamp := rand.Text(), fmt.Sprint(at.Unix())
	_, err := channeltest.PostWebhook(ctx, b.webhook, http.Header{
		"Webhook-Id": {id}, "Webhook-Timestamp": {timestamp}, "Webhook-Signature": {b.signature(id, timestamp, body)},
	}, body)
	return err
}

func (b *bridge) deliver(events ...object) {
	body, _ := json.Marshal(object{"events": events})
	b.courier.Add(func(ctx context.Context) error { return b.post(ctx, time.Now(), body) })
}

func (b *bridge) Config() map[string]any {
	config := object{"api_base_url": b.server.URL, "secret": "whsec_" + base64.StdEncoding.EncodeToString(b.key)}
	if b.full {
		config["features"] = []string{"typing", "drafts", "cards", "commands", "operations", "directory", "identity", "login"}
		config["dedupe_seconds"] = 3600
	}
	return config
}

func (b *bridge) WrongCredential() (key, value string) {
	return "secret", base64.StdEncoding.EncodeToString(make([]byte, 32))
}

func (b *bridge) Attach(at channeltest.Endpoint) { b.webhook = at.WebhookURL }

func (b *bridge) NewPeer(kind channeltest.PeerKind) channeltest.Peer {
	id := rand.Text()
	if kind == channeltest.OtherBot {
		id = "bot"
	}
	return channeltest.Peer{Chat: contract.Chat{ID: "chat-" + id, Group: kind == channeltest.Group}, SenderID: id, Query: id}
}

func event(in channeltest.Incoming) object {
	id := rand.Text()
	e := object{
		"id": id, "message_id": id, "text": in.Text, "mentioned": in.Mention, "command": in.Command, "agent": in.Agent,
		"chat": object{"id": in.From.Chat.ID, "group": in.From.Chat.Group}, "sender": object{"id": in.From.SenderID, "bot": in.From.SenderID == "bot"},
	}
	if in.File != nil {
		e["attachments"] = []object{{"name": in.File.Name, "media_type": in.File.MediaType, "data": in.File.Data}}
	}
	return e
}

func (b *bridge) Post(in channeltest.Incoming) string {
	e := event(in)
	b.posted[e["id"].(string)] = e
	b.deliver(e)
	return e["id"].(string)
}

func (b *bridge) Redeliver(id string) { b.deliver(b.posted[id]) }

func (b *bridge) PostUnknown() {
	b.deliver(object{"id": rand.Text(), "kind": "hologram", "chat": object{"id": "a"}, "sender": object{"id": "a"}})
}

func (b *bridge) Press(from channeltest.Peer, _, label string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.Post(channeltest.Incoming{From: from, Text: b.buttons[label]})
}

func (b *bridge) ReportFailure(_ channeltest.Peer, id string) {
	b.deliver(object{"id": rand.Text(), "kind": "status", "sent_id": id, "failure": "the number is gone"})
}

func (b *bridge) Scan(content string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.scanned = content == "scan me"
}
