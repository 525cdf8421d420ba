package timeline

// This file draws a chart for a terminal. It uses no colour, so it reads the same in a file.

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

var (
	fills  = map[kind]rune{holding: '█', promised: '▓', estimated: '░', reserved: '═', maintenance: '╳'}
	levels = []rune(" ▁▂▃▄▅▆▇█")
)

const legend = "█ holds  ▓ promised  ░ estimated  ═ reserved  ╳ maintenance  › goes on"

// columns are the widths of a table. One of zero is left out.
type columns struct{ name, queue, count, bars, note, nodes int }

// Text returns lines of at most so many characters, or of 80 if that is more.
func (c *Chart) Text(width int) string {
	width = max(width, 80)
	w := c.columnsWithin(width)
	load := c.profile(c.load, w.bars)
	lines := []string{
		clip(c.summary, width),
		"",
		w.heading("", "QUEUE", "NODES") + c.scale(w.bars),
		w.heading("In use", "", strconv.Itoa(min(load[0], c.size))) + sparkline(load, c.size) + "  of " + strconv.Itoa(c.size),
	}
	for _, s := range c.sections {
		lines = append(lines, "", s.title)
		for _, r := range s.rows {
			lines = append(lines, "  "+c.line(r, w))
		}
	}
	lines = append(lines, "", legend)
	for i := range lines {
		lines[i] = strings.TrimRight(lines[i], " ") + "\n"
	}
	return strings.Join(lines, "")
}

const indent = 2

func (w columns) heading(name, queue, count string) string {
	return fmt.Sprintf("%-*s  %-*s  %*s  ", w.name, clip(name, w.name), w.queue, clip(queue, w.queue), w.count, count)
}

func (c *Chart) line(r *row, w columns) string {
	w.name -= indent
	text := w.heading(r.name, r.queue, strconv.Itoa(r.count))
	if r.kind == unknown {
		return text + clip(r.note, w.bars+w.note+w.nodes)
	}
	text += fmt.Sprintf("%s  %-*s", c.bar(r, w.bars), w.note, clip(r.note, w.note))
	if w.nodes > 0 {
		text += "  " + clip(ranges(r.nodes), w.nodes)
	}
	return text
}

// columnsWithin gives the bars what the words leave, which is at least a quarter. The nodes' names need a wide terminal.
func (c *Chart) columnsWithin(width int) columns {
	w := columns{name: len("In use"), queue: len("QUEUE"), count: len("NODES"), note: len("of 5000")}
	widen := func(column *int, text string) { *column = max(*column, utf8.RuneCountInString(text)) }
	for _, s := range c.sections {
		for _, r := range s.rows {
			widen(&w.name, strings.Repeat(" ", indent)+r.name)
			widen(&w.queue, r.queue)
			widen(&w.count, strconv.Itoa(r.count))
			widen(&w.nodes, ranges(r.nodes))
			if r.kind != unknown {
				widen(&w.note, r.note)
			}
		}
	}
	w.name, w.queue, w.note, w.nodes = min(w.name, width/5), min(w.queue, width/6), min(w.note, width/4), min(w.nodes, width/7)
	const gap = 2
	w.bars = width - w.name - w.queue - w.count - w.note - 4*gap
	if w.bars-w.nodes < width/3 {
		w.nodes = 0
	}
	if w.nodes > 0 {
		w.bars -= w.nodes + gap
	}
	return w
}

// scale has a mark where each label's time is.
func (c *Chart) scale(width int) string {
	cells := []rune(fmt.Sprintf("%-*s", width, "now"))
	for _, t := range c.ticks(width / 8) {
		at, label := int(t.at*float64(width)), []rune("╷"+t.label)
		if at > len("now") && at+len(label) <= width {
			copy(cells[at:], label)
		}
	}
	return string(cells)
}

func (c *Chart) bar(r *row, width int) string {
	if r.parts != nil {
		counts := c.profile(r.parts, width)
		return sparkline(counts, slices.Max(counts))
	}
	cells := slices.Repeat([]rune{' '}, width)
	if from, until, shown := c.extent(r); shown {
		first := min(int(math.Round(from*float64(width))), width-1)
		for i := first; i < max(int(math.Round(until*float64(width))), first+1); i++ {
			cells[i] = fills[r.kind]
		}
	}
	if c.runsOver(r) {
		cells[width-1] = '›'
	}
	return string(cells)
}

// sparkline leaves a cell blank only for zero.
func sparkline(counts []int, full int) string {
	cells := make([]rune, len(counts))
	for i, count := range counts {
		share := min(float64(count)/float64(max(full, 1)), 1)
		cells[i] = levels[int(math.Ceil(share*float64(len(levels)-1)))]
	}
	return string(cells)
}
