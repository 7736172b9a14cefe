package whatsapp

import (
	"cmp"
	"context"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/hostd/hostd/channelplugins/contract"
	"github.com/hostd/hostd/channelplugins/contract/markdown"
)

const (
	maxHeader   = 60
	maxCardBody = 1024
	maxButtons  = 3
	maxLabel    = 20
	maxValue    = 256
)

// pair matches text between two marks that WhatsApp would heed: on one line, and not within a word.
var pair = regexp.MustCompile(`\B\*\S(?:.*?\S)??\*\B|\B~\S(?:.*?\S)??~\B|\b_\S(?:.*?\S)??_\b`)

// escape sets what would format as code, since WhatsApp has no escape, and so it
// can still be copied.
func escape(text string) string {
	return markdown.AroundURLs(unticked(text), func(text string) string { return pair.ReplaceAllString(text, "`$0`") }, nil)
}

// unticked puts a lookalike for each backtick, which would begin or end code.
func unticked(text string) string { return strings.ReplaceAll(text, "`", "\u02CB") }

var dialect = markdown.Dialect{
	Escape: escape,
	Bold:   [2]string{"*", "*"},
	Italic: [2]string{"_", "_"},
	Strike: [2]string{"~", "~"},
	Code:   func(code string) string { return "`" + unticked(code) + "`" },
	Block:  func(_, code string) string { return "```" + markdown.Unfenced(code) + "```" },
}

// convert keeps the source of Markdown that shows nothing, since WhatsApp refuses a blank message.
func convert(text string) string {
	if converted := dialect.Render(text); strings.TrimSpace(converted) != "" {
		return converted
	}
	return escape(text)
}

// length counts UTF-16 units, which is safe whichever unit Meta's "characters" are.
func length(text string) int { return markdown.UTF16Length(convert(text)) }

// rendered is a card as a type of message and its content.
type rendered struct {
	Type    string `json:"type"`
	Content object `json:"content"`
}

func (adapter) Render(account *contract.Account, card contract.Card) ([]byte, error) {
	if card.Template != "" {
		return json.Marshal(rendered{"template", template(account, card.Template, card.Parameters)}, contract.Lenient)
	}
	content, err := interactive(card)
	if err != nil {
		return nil, err
	}
	return json.Marshal(rendered{"interactive", content}, contract.Lenient)
}

// template fills the variables of a template's body. They may hold no line break, tab or run of spaces.
func template(account *contract.Account, name string, values []string) object {
	t := object{"name": name, "language": object{"policy": "deterministic", "code": account.Config.String("template_language")}}
	var parameters []object
	for _, value := range values {
		parameters = append(parameters, object{"type": "text", "text": escape(strings.Join(strings.Fields(value), " "))})
	}
	if parameters != nil {
		t["components"] = []object{{"type": "body", "parameters": parameters}}
	}
	return t
}

// interactive returns a message with reply buttons. It cannot have links beside them, so those end its text.
func interactive(card contract.Card) (object, error) {
	body, taken := convert(card.Text), map[string]bool{}
	var buttons []object
	for _, b := range card.Buttons {
		switch value := strings.TrimSpace(cmp.Or(b.Value, b.Label)); {
		case b.URL != "":
			body += "\n\n" + escape(b.Label+": "+b.URL)
		case b.Label == "" || markdown.UTF16Length(b.Label) > maxLabel || len(value) > maxValue || taken["label "+b.Label] || taken["value "+value]:
			return nil, contract.Invalid.New("each button on WhatsApp has a label of its own, of 1 to %d characters, and a value of its own, of up to %d", maxLabel, maxValue)
		default:
			taken["label "+b.Label], taken["value "+value] = true, true
			buttons = append(buttons, object{"type": "reply", "reply": object{"id": value, "title": b.Label}})
		}
	}
	content := object{"type": "button", "action": object{"buttons": buttons}}
	if card.Title != "" && card.Text != "" && markdown.UTF16Length(card.Title) <= maxHeader {
		content["header"] = object{"type": "text", "text": card.Title}
	} else {
		body = escape(card.Title) + "\n\n" + strings.TrimSpace(body)
	}
	if body = strings.TrimSpace(body); body == "" || markdown.UTF16Length(body) > maxCardBody || len(buttons) == 0 || len(buttons) > maxButtons {
		return nil, contract.Invalid.New("a card on WhatsApp has 1 to %d characters, and 1 to %d buttons that are no links", maxCardBody, maxButtons)
	}
	content["body"] = object{"text": body}
	return content, nil
}

func (adapter) Context(_ context.Context, _ *contract.Account, event *contract.Event, _ string) contract.AgentContext {
	described := contract.AgentContext{
		SystemPrompt: "You answer for a business on WhatsApp.",
		FormatSpec:   "Write standard Markdown, and keep it short. Bold, italics, lists, quotes and code are shown; tables are not, and a link shows its address.",
	}
	if event.Chat.Group {
		described.Note = "This is a group, and all its members read your reply."
	}
	return described
}
