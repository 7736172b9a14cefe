package telegram

import (
	"cmp"
	"context"
	"html"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/hostd/hostd/channelplugins/contract"
	"github.com/hostd/hostd/channelplugins/contract/markdown"
)

const (
	maxLength       = 4096
	maxCallbackData = 64
)

// dialect is the parse mode HTML, which takes every numeric character reference.
var dialect = markdown.Dialect{
	Escape: html.EscapeString,
	Bold:   [2]string{"<b>", "</b>"},
	Italic: [2]string{"<i>", "</i>"},
	Strike: [2]string{"<s>", "</s>"},
	Code:   func(code string) string { return "<code>" + html.EscapeString(code) + "</code>" },
	Block: func(language, code string) string {
		if language == "" {
			return "<pre>" + html.EscapeString(code) + "</pre>"
		}
		return `<pre><code class="language-` + html.EscapeString(language) + `">` + html.EscapeString(code) + "</code></pre>"
	},
	Link:  func(label, url string) string { return `<a href="` + html.EscapeString(url) + `">` + label + "</a>" },
	Quote: func(text string) string { return "<blockquote>" + text + "</blockquote>" },
}

// shown is what is left of [dialect] once Telegram has parsed it, and so what its limit counts.
var shown = markdown.Dialect{
	Link:  func(label, _ string) string { return label },
	Quote: func(text string) string { return text },
}

func length(text string) int { return markdown.UTF16Length(shown.Render(text)) }

// formatted returns the parameters that make Markdown a message's text.
func formatted(text string) params {
	if strings.TrimSpace(shown.Render(text)) == "" { // Telegram refuses a blank message, as an empty code block would be.
		return params{"text": text}
	}
	return params{"text": dialect.Render(text), "parse_mode": "HTML"}
}

func (adapter) Render(_ *contract.Account, card contract.Card) ([]byte, error) {
	p, err := keyboard(card)
	if err != nil {
		return nil, err
	}
	return json.Marshal(p)
}

// keyboard returns the parameters of a message with a row for each of the card's buttons.
func keyboard(card contract.Card) (params, error) {
	text := card.Text
	if card.Title != "" {
		text = "# " + markdown.Escape(card.Title) + "\n\n" + text
	}
	if text == "" || length(text) > maxLength {
		return nil, contract.Invalid.New("a card on Telegram needs a title or text, of at most %d characters together", maxLength)
	}
	rows := [][]params{}
	for _, b := range card.Buttons {
		button := params{"text": b.Label}
		switch value := cmp.Or(b.Value, b.Label); {
		case b.URL != "":
			button["url"] = b.URL
		case value == "" || len(value) > maxCallbackData:
			return nil, contract.Invalid.New("a button's value on Telegram has 1 to %d bytes", maxCallbackData)
		default:
			button["callback_data"] = value
		}
		rows = append(rows, []params{button})
	}
	p := formatted(text)
	p["reply_markup"] = params{"inline_keyboard": rows}
	return p, nil
}

func (adapter) Context(_ context.Context, _ *contract.Account, event *contract.Event, _ string) contract.AgentContext {
	described := contract.AgentContext{
		SystemPrompt: "You are a bot on Telegram.",
		FormatSpec:   "Write Markdown. Bold, italics, links, lists, quotes and code are shown; tables are not.",
	}
	if event.Chat.Group {
		described.Note = "This is a group, and all its members read your reply."
	}
	return described
}
