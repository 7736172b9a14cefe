package contract

import (
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// Adapters has a field for each kind of adapter. One value may fill many.
type Adapters struct {
	Inbound           Inbound
	Outbound          Outbound
	Puller            Puller
	StreamConnector   StreamConnector
	Streaming         Streaming
	AttachmentUpload  Uploader
	Session           Session
	Status            Status
	Mention           Mentions
	Command           Commands
	Whitelist         Whitelist
	IdentityResolver  IdentityResolver
	ContentModeration Moderator
	RichMessage       RichMessage
	MessageOps        MessageOps
	Tools             Tools
	ContextProvider   ContextProvider
	Directory         Directory
	Lifecycle         Lifecycle
	Login             Login
	Wizard            Wizard
	Doctor            Doctor
	Probeable         Probeable
	WebhookTest       WebhookTest
}

// Session decides which events share a conversation. Without one, those of one
// chat and thread do, under the key "CHAT" or "CHAT/THREAD".
type Session interface {
	// Key is also asked about a message that hostd starts, with only the event's Chat set.
	Key(account *Account, event *Event) string
}

// Status reads events of [KindStatus].
type Status interface {
	Receipt(account *Account, event *Event) (Receipt, error)
}

// Mentions finds whom a message addresses. In a group, the host answers only those that address the bot.
type Mentions interface {
	Mention(account *Account, event *Event) Mention
}

// Mention is whom a message addresses.
type Mention struct {
	// Bot is set if the message names the bot, quotes it or is a command for it.
	Bot bool
	// Text is the message without the bot's name.
	Text string
	// Agent is the name of an agent that the message calls on. It is heeded if the
	// channel declares agent_collaboration and the account lists it in mentionable_agents.
	Agent string
}

// Commands reads a platform's commands. The host answers those that it knows,
// and the rest go to the agent as text.
type Commands interface {
	// Parse returns the command's name, without a slash.
	Parse(account *Account, event *Event) (name string, ok bool)
	// Advertise puts the host's commands in the platform's menu, when an account is enabled.
	Advertise(ctx context.Context, account *Account, commands []Command) error
}

// Command is one entry of a menu.
type Command struct {
	Name        string `json:"name"`
	Description string `json:"description"`
}

// Whitelist lets allow_from name senders in the platform's other ways.
type Whitelist interface {
	// Matches is asked about each entry that is not the sender's id.
	Matches(entry string, sender Sender) bool
}

// IdentityResolver finds the person behind a sender. It is used if it proves the capability "identity".
type IdentityResolver interface {
	Prover
	Resolver
}

// Identity is a person's id across accounts, which the match tier identity_id goes by.
type Identity struct {
	ID string `json:"id"`
	// Confidence is from 0 to 1. Below identity_confidence_threshold the identity is not used.
	Confidence float64 `json:"confidence"`
}

// Moderator reviews text before an agent or a chat sees it. A moderated account does not stream.
type Moderator interface {
	// Moderates returns false for an account that is set up to do without.
	Moderates(account *Account) bool
	// Review returns [ContentViolation] to block the text.
	Review(ctx context.Context, account *Account, text string, outbound bool) error
}

// RichMessage turns a card into the platform's own form, which becomes [Part.Rich].
// After an error the card is sent as Markdown.
type RichMessage interface {
	Render(account *Account, card Card) ([]byte, error)
}

// MessageOps changes messages. It is given only the kinds that the manifest declares.
type MessageOps interface {
	Apply(ctx context.Context, account *Account, operation Operation) error
}

// Tools are things that the platform can do in a chat. An agent is offered
// those that the account lists in channel_tools.
type Tools interface {
	Tools(account *Account) []Tool
}

// Tool is one action on a platform.
type Tool struct {
	Name        string
	Description string
	// InputSchema is a JSON Schema.
	InputSchema jsontext.Value
	// Call acts for the event that is being answered. Its output is encoded as JSON.
	Call func(ctx context.Context, event *Event, input jsontext.Value) (output any, err error)
}

// ContextProvider tells an agent about the channel that it is speaking in.
type ContextProvider interface {
	Context(ctx context.Context, account *Account, event *Event, agent string) AgentContext
}

// AgentContext is added to an agent's instructions. Put in it no text that a sender chose.
type AgentContext struct {
	// SystemPrompt describes the channel, Note this chat, and FormatSpec the markup that works there.
	SystemPrompt, Note, FormatSpec string
}

// Directory looks up people and groups.
type Directory interface {
	Search(ctx context.Context, account *Account, query string) ([]Contact, error)
}

// Contact is a person or a group.
type Contact struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	Group bool   `json:"group"`
}

// Lifecycle follows an account. It starts no poll or connection of its own.
type Lifecycle interface {
	// Enable checks the credentials and prepares the platform, for instance by
	// setting the webhook. It runs when an account is created or turned on and when
	// a setting that is not hot changes, but not at each start of hostd. It is
	// retried as its error's category says, and nothing is received until it succeeds.
	Enable(ctx context.Context, account *Account) (Bot, error)
	// Disable runs once when an account is turned off or deleted. Its error is logged.
	Disable(ctx context.Context, account *Account) error
}

// Login gets an account's credentials by a code that someone scans.
type Login interface {
	BeginLogin(ctx context.Context, account *Account) (LoginCode, error)
	// FinishLogin returns settings to store in the account, or nil while nobody has scanned the code.
	FinishLogin(ctx context.Context, account *Account, session string) (Config, error)
}

// LoginCode is a login under way.
type LoginCode struct {
	Session string `json:"session"`
	// Content is the text to show as a QR code.
	Content   string    `json:"content"`
	ExpiresAt time.Time `json:"expires_at"`
}

// Wizard says how to set an account up.
type Wizard interface {
	Steps() []Step
}

// Step is one thing for the owner to do, and the settings that it yields.
type Step struct {
	Title        string   `json:"title"`
	Instructions string   `json:"instructions"`
	Keys         []string `json:"keys,omitzero"`
}

// Doctor finds out what is wrong with an account.
type Doctor interface {
	Diagnose(ctx context.Context, account *Account) []Finding
}

// Finding is the result of one check.
type Finding struct {
	Check  string `json:"check"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail,omitzero"`
	// Fix says what to do about a check that failed.
	Fix string `json:"fix,omitzero"`
}

// Probeable makes one cheap call to see that the platform answers.
type Probeable interface {
	Probe(ctx context.Context, account *Account) error
}

// WebhookTest makes a request as the platform would sign it. The host verifies
// and normalizes it, and stores nothing.
type WebhookTest interface {
	SampleWebhook(account *Account) (*Webhook, error)
}
