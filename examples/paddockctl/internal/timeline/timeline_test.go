package timeline

import (
	"encoding/xml"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/reservation"
	"github.com/paddock/paddock/lifecycle"
)

var (
	update = flag.Bool("update", false, "rewrite the manual's image")
	now    = time.Date(2030, 1, 7, 9, 20, 0, 0, time.UTC)
)

type pool struct {
	nodes []allocator.Node
	held  int
	lifecycle.Line
}

func newPool(size int) *pool {
	p := &pool{Line: lifecycle.Line{Standings: map[types.UID]queue.Standing{}}}
	for i := range size {
		name := fmt.Sprintf("gpu-%0*d", len(fmt.Sprint(size)), i+1)
		p.nodes = append(p.nodes, allocator.Node{NodeRef: paddock.NodeRef{Name: name, UID: types.UID(name)}, InPool: true, Ready: true})
	}
	return p
}

func (p *pool) ticket(queueName, name string, duration time.Duration) *queue.Ticket {
	p.Tickets = append(p.Tickets, queue.Ticket{
		Owner: paddock.Owner{Manager: "main", Name: name, UID: types.UID(name)},
		Terms: queue.Terms{Queue: queueName, Duration: metav1.Duration{Duration: duration}},
	})
	return &p.Tickets[len(p.Tickets)-1]
}

// hold gives a cluster the next nodes, for so much longer.
func (p *pool) hold(queueName, name string, count int, left time.Duration) {
	t := p.ticket(queueName, name, left)
	t.Started, t.Size = now, count
	for range count {
		p.nodes[p.held].Record = allocator.Record{State: allocator.Open, Owner: t.Owner}
		p.held++
	}
}

// wait adds a cluster that starts in so long, or with zero at no known time. The first has a promise.
func (p *pool) wait(queueName, name string, count int, duration, in time.Duration) {
	t := p.ticket(queueName, name, 0) // The duration is its queue's.
	t.Request.Count = count
	standing := queue.Standing{Reason: queue.WaitingForNodes, Position: len(p.Standings) + 1, Estimate: now.Add(in), Duration: duration}
	switch {
	case in == 0:
		standing.Estimate, standing.Message = time.Time{}, "queue "+queueName+" has no room"
	case standing.Position == 1:
		standing.Promised = true
	}
	p.Standings[t.Owner.UID] = standing
}

func (p *pool) reserve(name string, first, count int, in, duration time.Duration, queues ...string) {
	e := reservation.Entry{Reservation: queue.Reservation{Name: name, Start: now.Add(in), End: now.Add(in + duration), Queues: queues}}
	for i := range count {
		e.Status.Nodes = append(e.Status.Nodes, p.nodes[first+i].Name)
	}
	p.Reservations = append(p.Reservations, e)
}

func (p *pool) chart(opts Options) *Chart {
	opts.Now = now
	return New(p.nodes, p.Line, opts)
}

func ordinaryDay() *pool {
	p := newPool(64)
	p.hold("research", "llm-pretrain", 24, 9*time.Hour+40*time.Minute)
	p.hold("vision", "detector", 16, 3*time.Hour+10*time.Minute)
	p.hold("etl", "nightly", 12, 100*time.Minute)
	p.hold("research", "ablation", 8, 5*time.Hour)
	p.hold("vision", "notebooks", 2, 0)
	p.wait("vision", "segmenter", 24, 6*time.Hour, 3*time.Hour+10*time.Minute)
	p.wait("research", "finetune", 12, 4*time.Hour, 5*time.Hour)
	p.wait("etl", "backfill", 16, 3*time.Hour, 9*time.Hour+10*time.Minute)
	p.reserve("rack-2-firmware", 8, 8, 12*time.Hour+40*time.Minute, 4*time.Hour)
	p.reserve("paper-deadline", 24, 32, 14*time.Hour+40*time.Minute, 8*time.Hour, "research")
	return p
}

func crowded() *pool {
	p, random := newPool(5000), rand.New(rand.NewPCG(1, 2))
	some := func(i int) (string, string, int, time.Duration) {
		return fmt.Sprint("team-", random.IntN(1+random.IntN(20))), fmt.Sprint("job-", i), 1 << random.IntN(1+random.IntN(8)), time.Duration(10+random.IntN(1400)) * time.Minute
	}
	for i := 0; p.held < 4800; i++ {
		p.hold(some(i))
	}
	for i := range 1000 {
		queueName, name, count, duration := some(10000 + i)
		p.wait(queueName, name, count, duration, time.Duration((i+1)%900)*3*time.Minute)
	}
	for i := range 50 {
		p.reserve(fmt.Sprint("rack-", i), 100*i, 40, time.Duration(i)*time.Hour, 4*time.Hour)
	}
	return p
}

func TestTheManualsPicturesAreWhatIsDrawn(t *testing.T) {
	const docs = "../../../../docs/"
	chart := ordinaryDay().chart(Options{})
	if *update {
		require.NoError(t, os.WriteFile(docs+"timeline.svg", []byte(chart.SVG()), 0o644))
	}
	for file, drawn := range map[string]string{"timeline.svg": chart.SVG(), "queue.md": chart.Text(120)} {
		stored, err := os.ReadFile(docs + file)
		require.NoError(t, err)
		assert.Contains(t, string(stored), drawn, "-update rewrites the image; %s needs:\n%s", file, drawn)
	}
}

// wordsOf returns the text of an image that must be well formed, and has only the elements that a chart needs.
func wordsOf(t *testing.T, image string) (words []string) {
	t.Helper()
	for decoder := xml.NewDecoder(strings.NewReader(image)); ; {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return words
		}
		require.NoError(t, err)
		switch token := token.(type) {
		case xml.StartElement:
			require.Contains(t, []string{"svg", "title", "defs", "pattern", "rect", "path", "text", "g"}, token.Name.Local)
		case xml.CharData:
			words = append(words, string(token))
		}
	}
}

func TestAChartIsAsSmallForAnyPool(t *testing.T) {
	for name, p := range map[string]*pool{"empty": newPool(0), "idle": newPool(5), "ordinary": ordinaryDay(), "crowded": crowded()} {
		for _, length := range []time.Duration{0, time.Minute, 400 * day} {
			chart := p.chart(Options{Rows: 12, Length: length})
			for _, width := range []int{80, 120, 200} {
				lines := strings.Split(chart.Text(width), "\n")
				assert.LessOrEqual(t, len(lines), 50, name)
				for _, line := range lines {
					require.LessOrEqual(t, utf8.RuneCountInString(line), width, "%s: %s", name, line)
				}
			}
			assert.Less(t, len(chart.SVG()), 100_000, name)
			assert.Contains(t, wordsOf(t, chart.SVG()), chart.summary, name)
		}
	}
}

func TestTheLastRowSumsUpTheRest(t *testing.T) {
	chart := ordinaryDay().chart(Options{Rows: 3, Length: 10 * time.Hour})
	rest := chart.sections[0].rows[2]
	assert.Equal(t, "3 more", rest.name)
	assert.Equal(t, 22, rest.count)
	assert.Equal(t, []int{22, 22, 10, 10, 10, 2, 2, 2, 2, 2}, chart.profile(rest.parts, 10))
}

func TestUsersTextStaysText(t *testing.T) {
	const markup, controls = `</text><script>&"`, "a\x1b[2J\nb\x00\xff"
	p := newPool(2)
	p.hold(markup, markup, 1, time.Hour)
	p.hold(controls, controls, 1, time.Hour)
	p.wait(markup, "waiter", 1, time.Hour, 0)
	p.reserve(markup, 0, 1, time.Hour, time.Hour, controls)
	chart := p.chart(Options{})
	assert.Contains(t, wordsOf(t, chart.SVG()), markup)
	text := chart.Text(200)
	assert.Contains(t, text, markup)
	assert.NotRegexp(t, "[\x00\x1b]|\nb", text)
}

func TestRunsOfNamesAreShortened(t *testing.T) {
	for names, want := range map[string]string{
		"": "", "a": "a", "n08 n09 n10 n12": "n[08-10],n12", "a1 b2": "a1,b2", "n09 n010": "n09,n010", "7 8": "[7-8]",
	} {
		assert.Equal(t, want, ranges(strings.Fields(names)))
	}
}

func TestTicksFollowTheWallClock(t *testing.T) {
	india := axis{now: now.In(time.FixedZone("IST", 19800)), length: 12 * time.Hour}
	var labels []string
	for _, tick := range india.ticks(5) {
		labels = append(labels, tick.label)
	}
	assert.Equal(t, []string{"15:00", "18:00", "21:00", "Tue 8"}, labels)
}
