package spark

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/magiconair/properties"

	"github.com/paddock/paddock/internal/text"
)

// maxConfMiB is what the ConfigMap can hold in which Spark hands a conf to its driver.
const maxConfMiB = 1

// ReadConf reads a spark-defaults.conf as Spark does. It is Java properties in
// UTF-8: values are trimmed, quotes and ${...} are literal, a comment takes a
// whole line, the last duplicate wins, and keys outside "spark." are dropped.
//
// Where Spark would silently lose text, ReadConf does not: it follows a byte
// order mark, and refuses a setting in any other encoding or format, such as
// "--conf k=v". An error names the line, but never quotes a value.
func ReadConf(r io.Reader) (Conf, error) {
	content, err := text.Read(r, maxConfMiB)
	if err != nil {
		return nil, fmt.Errorf("read Spark conf: %w", err)
	}
	conf := Conf{}
	firstDropped := 0
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	// The library misreads continued lines that end in CRLF or split a key, and
	// escaped surrogate pairs. So it gets one whole line at a time, with none of these.
	lines := lineEnd.Split(content, -1)
	for next := 0; next < len(lines); {
		number := next + 1
		var line string
		line, next = logicalLine(lines, next)
		if strings.ContainsRune(line, 0) {
			return nil, fmt.Errorf("line %d of the Spark conf has a NUL byte; save the file as UTF-8", number)
		}
		if line == "" || line[0] == '=' || line[0] == ':' {
			continue
		}
		parsed, err := loader.LoadBytes([]byte(escapeSequence.ReplaceAllStringFunc(line, joinSurrogates)))
		if err != nil {
			return nil, fmt.Errorf(`line %d of the Spark conf has a \u without four hex digits; write a backslash as \\`, number)
		}
		for key, value := range parsed.Map() {
			switch {
			case !strings.HasPrefix(strings.TrimFunc(key, isInvisible), "spark."):
				if otherFormat.MatchString(line) {
					return nil, fmt.Errorf("line %d of the Spark conf is %s", number, notProperties)
				}
				firstDropped = cmp.Or(firstDropped, number)
			case strings.ContainsFunc(key, isInvisible):
				return nil, fmt.Errorf("line %d of the Spark conf has a no-break or zero-width space in its key; remove it, or use a plain space", number)
			case !utf8.ValidString(line):
				return nil, fmt.Errorf("line %d of the Spark conf is not UTF-8; save the file as UTF-8", number)
			default:
				conf[key] = strings.TrimFunc(value, func(r rune) bool { return r <= ' ' && r != '\r' && r != '\n' })
			}
		}
	}
	if len(conf) == 0 && firstDropped > 0 {
		return nil, fmt.Errorf(`no key of the Spark conf starts with "spark.", so line %d and all others would be ignored; write each setting as spark.KEY=VALUE`, firstDropped)
	}
	return conf, nil
}

const notProperties = "in another format, such as a command line or JSON; write each setting as spark.KEY=VALUE, with no --conf or quotes"

var (
	// otherFormat matches an option, a command, or a setting of Spark's with something before its key.
	otherFormat    = regexp.MustCompile(`^-|^\S*spark-(submit|shell|sql)\b|^(\w+\s+|[{\s]*["'])spark\.[\w.-]+["']?\s*[=:]`)
	lineEnd        = regexp.MustCompile(`\r\n|\r|\n`)
	escapeSequence = regexp.MustCompile(`\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|\\.`)
)

// isInvisible reports the spaces that text pasted from a web page brings along.
func isInvisible(r rune) bool { return r == '\u00a0' || r == '\u200b' || r == '\ufeff' }

// logicalLine joins lines[i] with those that continue it, and returns the index
// of the next. A comment comes back empty.
func logicalLine(lines []string, i int) (string, int) {
	var joined strings.Builder
	for ; i < len(lines); i++ {
		part := strings.TrimLeft(lines[i], " \t\f")
		if joined.Len() == 0 && (strings.HasPrefix(part, "#") || strings.HasPrefix(part, "!")) {
			break
		}
		if backslashes := len(part) - len(strings.TrimRight(part, `\`)); backslashes%2 == 0 {
			joined.WriteString(part)
			break
		}
		joined.WriteString(part[:len(part)-1])
	}
	return joined.String(), i + 1
}

func joinSurrogates(sequence string) string {
	if len(sequence) != len(`\ud83d\ude00`) {
		return sequence
	}
	// The pattern has checked the digits.
	high, _ := strconv.ParseInt(sequence[2:6], 16, 32)
	low, _ := strconv.ParseInt(sequence[8:], 16, 32)
	return string(utf16.DecodeRune(rune(high), rune(low)))
}

// Properties returns the conf as a spark-defaults.conf, sorted by key. Spark reads
// every value back unchanged, except that it trims spaces from both ends.
func (c Conf) Properties() string {
	var out strings.Builder
	for _, key := range c.keys() {
		fmt.Fprintf(&out, "%s=%s\n", escape(key, " =:#!"), escape(c[key], ""))
	}
	return out.String()
}

func escape(s, special string) string {
	var out strings.Builder
	for _, r := range s {
		switch {
		case r == '\\' || strings.ContainsRune(special, r):
			out.WriteString(`\` + string(r))
		case r == '\n':
			out.WriteString(`\n`)
		case r < ' ':
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}
