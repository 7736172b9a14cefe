// Package webchat is a chat page that hostd serves itself, at /channels/{account_id}/.
//
// There is no platform behind it. A visitor is whoever holds a cookie, what was
// said is the host's history, and all that the channel keeps is which pages are open.
package webchat

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"html"
	"log/slog"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/hostd/hostd/channelplugins/contract"
	"github.com/hostd/hostd/channelplugins/contract/markdown"
)

//go:embed manifest.json
var manifest []byte

// Plugin is the channel "webchat".
var Plugin = contract.Plugin{
	Manifest: manifest,
	Module:   "github.com/hostd/hostd/channelplugins/webchat",
	Entry: func(host contract.Host) (contract.Registration, error) {
		c := &channel{}
		err := errors.Join(
			open(host, contract.QueuePort, &c.queue), open(host, contract.ConversationPort, &c.historian),
			open(host, contract.ChannelSessionRepositoryPort, &c.conversations), open(host, contract.PairingRepositoryPort, &c.pairings),
			open(host, contract.PersistencePort, &c.store), open(host, contract.LoggerPort, &c.log), open(host, contract.TracerPort, &c.tracer),
			open(host, contract.PersistenceHealthPort, &c.health), open(host, contract.AgentRunPort, &c.agents),
			open(host, contract.UserIdentityRepositoryPort, &c.identities),
		)
		return contract.Registration{Site: c, Adapters: contract.Adapters{
			Inbound: c, Command: c, Outbound: c, Streaming: c, ContextProvider: c, Wizard: c, Probeable: c, ContentModeration: c,
		}}, err
	},
}

func open[T any](host contract.Host, port contract.Port[T], into *T) (err error) {
	*into, err = port.Open(host)
	return err
}

type channel struct {
	queue         contract.Queue
	historian     contract.Historian
	conversations contract.Conversations
	pairings      contract.Pairings
	store         contract.Store
	log           *slog.Logger
	tracer        contract.Tracer
	health        contract.Health
	agents        contract.AgentRunner
	identities    contract.Identities
	pages         pages
}

// Normalize reads back what [channel.post] has queued.
func (*channel) Normalize(_ context.Context, _ *contract.Account, payload []byte) ([]contract.Event, error) {
	var event contract.Event
	err := json.Unmarshal(payload, &event)
	return []contract.Event{event}, err
}

func (*channel) Parse(_ *contract.Account, event *contract.Event) (string, bool) {
	return contract.SlashCommand(event.Text)
}

// commandsKey is where the menu is stored, since it is not advertised again at each start.
const commandsKey = "commands"

func (c *channel) Advertise(_ context.Context, account *contract.Account, commands []contract.Command) error {
	menu, err := json.Marshal(commands)
	if err != nil {
		return err
	}
	return c.store.Save(account, commandsKey, menu)
}

// Traits allow any retry, because a page shows each key once.
func (*channel) Traits(*contract.Account) contract.Traits {
	return contract.Traits{IdempotentFor: 365 * 24 * time.Hour}
}

// Send tells the visitor's open pages. One that opens later finds text in the history, which holds no files.
func (c *channel) Send(_ context.Context, account *contract.Account, part contract.Part) (string, error) {
	if part.File == nil {
		c.pages.tell(account, part.Chat.ID, update{Type: "message", ID: part.Key, HTML: dialect.Render(part.Text)})
	} else if !c.pages.tell(account, part.Chat.ID, update{Type: "file", ID: part.Key, File: part.File}) {
		return "", contract.Permanent.New("the visitor has no page open, and only an open page can take a file")
	}
	return part.Key, nil
}

func (c *channel) Typing(_ context.Context, account *contract.Account, chat contract.Chat, typing bool) error {
	c.pages.tell(account, chat.ID, update{Type: "typing", Typing: typing})
	return nil
}

func (*channel) Interval(*contract.Account) time.Duration { return 100 * time.Millisecond }

func (c *channel) Update(ctx context.Context, account *contract.Account, draft contract.Draft) (string, error) {
	if draft.Final {
		return c.Send(ctx, account, draft.Part)
	}
	c.pages.tell(account, draft.Chat.ID, update{Type: "draft", ID: draft.Key, HTML: dialect.Render(draft.Text)})
	return draft.Key, nil
}

// dialect yields only the tags that the page lets through, which keeps line breaks as they are.
var dialect = markdown.Dialect{
	Escape: html.EscapeString,
	Bold:   [2]string{"<b>", "</b>"},
	Italic: [2]string{"<i>", "</i>"},
	Strike: [2]string{"<s>", "</s>"},
	Code:   func(code string) string { return "<code>" + html.EscapeString(code) + "</code>" },
	Block:  func(_, code string) string { return "<pre><code>" + html.EscapeString(code) + "</code></pre>" },
	Link:   func(label, url string) string { return `<a href="` + html.EscapeString(url) + `">` + label + "</a>" },
	Quote:  func(text string) string { return "<blockquote>" + text + "</blockquote>" },
}

// Context says who the visitor is, if the owner did at the approval. Otherwise an agent knows only a hash.
func (c *channel) Context(_ context.Context, account *contract.Account, event *contract.Event, _ string) contract.AgentContext {
	described := contract.AgentContext{
		SystemPrompt: "You are talking to a visitor in a chat on a web page.",
		FormatSpec:   "Write Markdown. Bold, italics, links, lists, quotes and code are shown; tables and images are not.",
	}
	if identity, err := c.identities.Identity(account, event.Sender.ID); err != nil {
		c.log.Warn("a visitor's identity could not be read", "account", account.ID, "error", err)
	} else if identity.ID != "" {
		described.Note = fmt.Sprintf("The owner of this chat has identified the visitor as %q.", identity.ID)
	}
	return described
}

// Probe asks after the host's storage, which is all that the page depends on.
func (c *channel) Probe(context.Context, *contract.Account) error { return c.health.Check() }

func (*channel) Steps() []contract.Step {
	return []contract.Step{
		{Title: "Name the page", Instructions: "Visitors see this as its heading.", Keys: []string{"title"}},
		{Title: "Choose who may write", Instructions: "With pairing you approve each visitor. With open, anyone who has the link reaches your agent.", Keys: []string{"dm_policy"}},
	}
}
