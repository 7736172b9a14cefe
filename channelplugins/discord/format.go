package discord

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/hostd/hostd/channelplugins/contract"
	"github.com/hostd/hostd/channelplugins/contract/markdown"
)

const (
	maxTitle       = 256
	maxDescription = 4096
	maxLabel       = 80
	maxCustomID    = 100
	maxButtonURL   = 512
	buttonsInRow   = 5
	maxButtons     = 5 * buttonsInRow
)

var (
	// special is what has a meaning anywhere, and what has one at the start of a line.
	special  = regexp.MustCompile("[\\\\*_~`|<\\[\\]]|(?m:^ *[#>-])")
	language = regexp.MustCompile(`^[\w+.-]*`)
	inLink   = strings.NewReplacer("(", "%28", ")", "%29", " ", "%20", "<", "%3C", ">", "%3E", "\n", "%0A")
)

func escape(text string) string {
	return markdown.AroundURLs(text, func(text string) string {
		return special.ReplaceAllStringFunc(text, func(mark string) string { return mark[:len(mark)-1] + `\` + mark[len(mark)-1:] })
	}, nil)
}

var dialect = markdown.Dialect{
	Escape: escape,
	Bold:   [2]string{"**", "**"},
	Italic: [2]string{"*", "*"},
	Strike: [2]string{"~~", "~~"},
	Code: func(code string) string {
		switch {
		case strings.Contains(code, "``"):
			return escape(code)
		case strings.Contains(code, "`"):
			return "`` " + code + " ``"
		}
		return "`" + code + "`"
	},
	Block: func(name, code string) string {
		return "```" + language.FindString(name) + "\n" + markdown.Unfenced(code) + "\n```"
	},
	Link: func(label, url string) string {
		switch {
		case label == escape(url):
			return label
		case !strings.HasPrefix(url, "http") || strings.Contains(label, "://"): // Discord would show the brackets.
			return label + " (" + escape(url) + ")"
		}
		return "[" + label + "](" + inLink.Replace(url) + ")"
	},
	Quote: func(text string) string { return "> " + strings.ReplaceAll(text, "\n", "\n> ") },
}

// convert keeps the source of Markdown that shows nothing, since Discord refuses a blank message.
func convert(text string) string {
	if converted := dialect.Render(text); strings.TrimSpace(converted) != "" {
		return converted
	}
	return escape(text)
}

func length(text string) int { return utf8.RuneCountInString(convert(text)) }

func (adapter) Render(_ *contract.Account, card contract.Card) ([]byte, error) {
	content, err := embed(card)
	if err != nil {
		return nil, err
	}
	return json.Marshal(content)
}

// embed returns a message that shows the card as an embed over rows of buttons.
func embed(card contract.Card) (object, error) {
	title := escape(card.Title)
	if card.Title+card.Text == "" || utf8.RuneCountInString(title) > maxTitle || length(card.Text) > maxDescription || len(card.Buttons) > maxButtons {
		return nil, contract.Invalid.New("a card on Discord has a title of up to %d characters or text of up to %d, and up to %d buttons", maxTitle, maxDescription, maxButtons)
	}
	var buttons []object
	taken := map[string]bool{}
	for _, b := range card.Buttons {
		switch value := cmp.Or(b.Value, b.Label); {
		case b.Label == "" || utf8.RuneCountInString(b.Label) > maxLabel || len(b.URL) > maxButtonURL:
			return nil, contract.Invalid.New("a button on Discord has a label of 1 to %d characters, and a URL of up to %d", maxLabel, maxButtonURL)
		case b.URL != "":
			buttons = append(buttons, object{"type": 2, "style": 5, "label": b.Label, "url": b.URL})
		case taken[value] || utf8.RuneCountInString(value) > maxCustomID:
			return nil, contract.Invalid.New("each button on Discord has a value of its own, of up to %d characters", maxCustomID)
		default:
			buttons, taken[value] = append(buttons, object{"type": 2, "style": 2, "label": b.Label, "custom_id": value}), true
		}
	}
	rows := []object{}
	for row := range slices.Chunk(buttons, buttonsInRow) {
		rows = append(rows, object{"type": 1, "components": row})
	}
	return object{"content": "", "embeds": []object{{"title": title, "description": convert(card.Text)}}, "components": rows}, nil
}

func (adapter) Context(_ context.Context, _ *contract.Account, event *contract.Event, _ string) contract.AgentContext {
	described := contract.AgentContext{
		SystemPrompt: "You are a bot on Discord.",
		FormatSpec:   "Write Markdown. Bold, italics, links, lists, quotes and code are shown; tables are not.",
	}
	if event.Chat.Group {
		described.Note = "This is a server's channel, and all its members read your reply."
	}
	return described
}
