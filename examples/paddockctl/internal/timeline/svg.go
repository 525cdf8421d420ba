package timeline

// This file draws a chart as an image. It has no script and refers to nothing, and all words pass through escape.

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// The layout, in pixels. The x of a count is its right end.
const (
	imageWidth                    = 1120
	xName, xQueue, xCount         = 20, 210, 355
	xBars, barsWidth              = 368, 450
	xNote                         = xBars + barsWidth + 16
	yLoad, loadHeight             = 72, 96
	rowHeight, barHeight          = 22, 14
	charWidth                     = 7
	ink, faint, grid, otherQueues = "#1f2328", "#656d76", "#e4e7eb", "#9aa4af"
	hatch                         = "url(#hatch)"
)

// palette is for the largest queues. Its colours differ also to those who confuse red with green.
var palette = []string{"#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7b68ae"}

type canvas struct {
	*Chart
	strings.Builder
	// queues are those that have a colour, in the palette's order.
	queues []string
}

// SVG returns a whole image.
func (c *Chart) SVG() string {
	v := &canvas{Chart: c, queues: c.largestQueues()}
	bottom := yLoad + loadHeight + 8
	for _, s := range c.sections {
		bottom += (len(s.rows)+1)*rowHeight + 8
	}
	height := bottom + 44
	v.printf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="Helvetica, Arial, sans-serif" font-size="12">`, imageWidth, height)
	v.printf(`<title>%s</title>`, escape(clip(c.summary, 200)))
	v.printf(`<defs><pattern id="hatch" width="5" height="5" patternUnits="userSpaceOnUse" patternTransform="rotate(45)"><rect width="5" height="5" fill="#fff"/><rect width="2" height="5" fill="%s"/></pattern></defs>`, faint)
	v.printf(`<rect width="100%%" height="100%%" fill="#fff"/>`)
	v.text(xName, 28, imageWidth, ink, `font-size="15" font-weight="bold"`, c.summary)

	v.drawScale(bottom)
	v.drawLoad()
	y := yLoad + loadHeight + 8
	for _, s := range c.sections {
		y += rowHeight + 8
		v.text(xName, y-6, xBars, ink, `font-weight="bold"`, s.title)
		for _, r := range s.rows {
			v.drawRow(r, y)
			y += rowHeight
		}
	}
	v.drawLegend(bottom + 16)
	v.printf(`</svg>`)
	return v.String()
}

func (c *Chart) largestQueues() []string {
	nodes := map[string]int{}
	for _, r := range c.load {
		if r.kind != maintenance {
			nodes[r.queue] += r.count
		}
	}
	names := slices.SortedFunc(maps.Keys(nodes), func(a, b string) int { return cmp.Or(cmp.Compare(nodes[b], nodes[a]), strings.Compare(a, b)) })
	return names[:min(len(names), len(palette))]
}

func (v *canvas) colourOf(r *row) string {
	if r.kind == maintenance {
		return hatch
	}
	if i := slices.Index(v.queues, r.queue); i >= 0 {
		return palette[i]
	}
	return otherQueues
}

func (v *canvas) printf(format string, args ...any) { _, _ = fmt.Fprintf(v, format+"\n", args...) }

func escape(text string) string {
	var out strings.Builder
	_ = xml.EscapeText(&out, []byte(text)) // A builder does not fail.
	return out.String()
}

// text writes as much of the words as fits a width.
func (v *canvas) text(x, y, width int, colour, attributes, words string) {
	if words != "" {
		v.printf(`<text x="%d" y="%d" fill="%s" %s>%s</text>`, x, y, colour, attributes, escape(clip(words, width/charWidth)))
	}
}

func xOf(at float64) float64 { return xBars + at*barsWidth }

func (v *canvas) drawScale(bottom int) {
	for _, t := range append(v.ticks(8), tick{0, "now"}) {
		x := int(xOf(t.at))
		v.printf(`<path d="M%d.5 %dV%d" stroke="%s"/>`, x, yLoad-6, bottom, grid)
		if t.at == 0 || x > xBars+32 {
			v.text(x, yLoad-12, barsWidth, faint, `text-anchor="middle"`, t.label)
		}
	}
}

// drawLoad stacks the queues, and maintenance on top. Each layer is drawn with all below it, and then covered by them.
func (v *canvas) drawLoad() {
	colours := append(slices.Clone(palette[:len(v.queues)]), otherQueues, hatch)
	rows := slices.Clone(v.load)
	type key struct{ queue, colour string }
	var keys []key
	for i, colour := range slices.Backward(colours) {
		all := len(rows)
		counts := v.profile(rows, barsWidth)
		if rows = slices.DeleteFunc(rows, func(r *row) bool { return v.colourOf(r) == colour }); len(rows) == all {
			continue
		}
		v.drawArea(counts, v.size, yLoad, loadHeight, colour)
		if colour != hatch {
			keys = slices.Insert(keys, 0, key{append(slices.Clip(v.queues), "others")[i], colour})
		}
	}
	v.printf(`<path d="M%d %d.5h%d m0 %d h-%[3]d" fill="none" stroke="%[5]s"/>`, xBars, yLoad, barsWidth, loadHeight, faint)
	v.text(xName, yLoad+12, xBars, ink, `font-weight="bold"`, "Nodes in use, if all run to their ends")
	v.text(xCount, yLoad+4, xBars, faint, `text-anchor="end"`, strconv.Itoa(v.size))
	v.text(xCount, yLoad+loadHeight+4, xBars, faint, `text-anchor="end"`, "0")
	for i, k := range keys {
		x, y := xNote+i/4*135, yLoad+4+i%4*rowHeight
		v.printf(`<rect x="%d" y="%d" width="12" height="12" rx="2" fill="%s"/>`, x, y, k.colour)
		v.text(x+18, y+10, 112, ink, "", k.queue)
	}
}

// drawArea has one count for each pixel across, and is as high as its box for full.
func (v *canvas) drawArea(counts []int, full, top, height int, fill string) {
	var path strings.Builder
	for x, count := range counts {
		if x == 0 || count != counts[x-1] {
			share := min(float64(count)/float64(max(full, 1)), 1)
			_, _ = fmt.Fprintf(&path, "H%dV%.1f", xBars+x, float64(top)+(1-share)*float64(height))
		}
	}
	v.printf(`<path d="M%d %d%sH%dV%[2]dz" fill="%[5]s"/>`, xBars, top+height, path.String(), xBars+len(counts), fill)
}

func (v *canvas) drawRow(r *row, top int) {
	baseline, nodes := top+barHeight-3, ranges(r.nodes)
	v.printf(`<g><title>%s</title>`, escape(clip(r.name+" "+r.note+" "+nodes, 1000)))
	defer v.printf(`</g>`)
	v.text(xName+10, baseline, xQueue-xName-14, ink, "", r.name)
	v.text(xQueue, baseline, xCount-xQueue-40, faint, "", r.queue)
	v.text(xCount, baseline, xBars, ink, `text-anchor="end"`, strconv.Itoa(r.count))
	switch {
	case r.parts != nil:
		counts := v.profile(r.parts, barsWidth)
		v.drawArea(counts, slices.Max(counts), top, barHeight, otherQueues)
	case r.kind == unknown:
		v.text(xBars+6, baseline, imageWidth-xBars, faint, `font-style="italic"`, r.note)
		return
	default:
		v.drawExtent(r, top)
	}
	v.text(xNote, baseline, imageWidth-xNote, ink, "", r.note)
	if x := xNote + max(len(r.note)*charWidth, 130); imageWidth-x > 8*charWidth {
		v.text(x, baseline, imageWidth-x-8, faint, "", nodes)
	}
}

func (v *canvas) drawExtent(r *row, top int) {
	if from, until, shown := v.extent(r); shown {
		v.drawBar(r.kind, v.colourOf(r), xOf(from), max(xOf(until)-xOf(from), 3), top)
	}
	if v.runsOver(r) {
		v.printf(`<path d="M%d %dl6 5l-6 5z" fill="%s"/>`, xBars+barsWidth+3, top+2, faint)
	}
}

func (v *canvas) drawBar(k kind, colour string, x, width float64, top int) {
	style := map[kind]string{
		promised:    `fill-opacity=".55" stroke="` + colour + `"`,
		estimated:   `fill-opacity=".18" stroke="` + colour + `" stroke-dasharray="3 2"`,
		reserved:    `fill-opacity="0" stroke="` + colour + `" stroke-width="2"`,
		maintenance: `stroke="` + faint + `"`,
	}[k]
	v.printf(`<rect x="%.1f" y="%d" width="%.1f" height="%d" rx="2" fill="%s" %s/>`, x, top, width, barHeight, colour, style)
}

func (v *canvas) drawLegend(top int) {
	x := xBars
	for _, key := range []struct {
		kind         kind
		colour, name string
	}{{holding, faint, "holds"}, {promised, faint, "promised"}, {estimated, faint, "estimated"}, {reserved, faint, "reserved"}, {maintenance, hatch, "maintenance"}} {
		v.drawBar(key.kind, key.colour, float64(x), 22, top)
		v.text(x+28, top+barHeight-3, barsWidth, faint, "", key.name)
		x += 44 + len(key.name)*charWidth
	}
}
