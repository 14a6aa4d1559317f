package report

import (
	"regexp"
	"slices"
	"strings"
)

// placementInID is how a table's ID names its placement. Its title does so after the last semicolon.
var placementInID = regexp.MustCompile(`-(pinned|unpinned)(-|$)`)

// placed is a table with its placement taken out of its ID and title.
type placed struct {
	Table
	placement, where string
}

func place(t Table) placed {
	p := placed{Table: t}
	cut := strings.LastIndex(t.Title, "; ")
	if match := placementInID.FindStringSubmatch(t.ID); match != nil && cut >= 0 {
		p.ID, p.placement = placementInID.ReplaceAllString(t.ID, "$2"), match[1]
		p.Title, p.where = t.Title[:cut], t.Title[cut+2:]
	}
	return p
}

// questions groups the tables that differ only in their placement.
func questions(tables []Table) (groups [][]placed) {
	for _, t := range tables {
		p := place(t)
		if i := slices.IndexFunc(groups, func(g []placed) bool { return g[0].ID == p.ID && slices.Equal(g[0].Columns, p.Columns) }); i >= 0 {
			groups[i] = append(groups[i], p)
		} else {
			groups = append(groups, []placed{p})
		}
	}
	return groups
}

// The row of a contender's copy, and the note that compares the two.
const (
	ControlSuffix = " (control)"
	ControlPrefix = "Control: "
)

// merge makes one table of a question's. A control has its note, and needs no row.
func merge(group []placed) Table {
	t := group[0].Table
	t.Rows, t.Notes = nil, nil
	if len(group) == 1 && group[0].placement != "" {
		t.Title += "; " + group[0].placement
	}
	for _, p := range group {
		noted := slices.ContainsFunc(p.Notes, func(note string) bool { return strings.HasPrefix(note, ControlPrefix) })
		for _, row := range p.Rows {
			if len(group) > 1 {
				row.placement = p.placement
			}
			if !noted || !strings.HasSuffix(row.Name, ControlSuffix) {
				t.Rows = append(t.Rows, row)
			}
		}
	}
	common := func(note string) bool {
		return !slices.ContainsFunc(group, func(p placed) bool { return !slices.Contains(p.Notes, note) })
	}
	t.Notes = slices.DeleteFunc(slices.Clone(group[0].Notes), func(note string) bool { return !common(note) })
	for _, p := range group {
		if own := slices.DeleteFunc(slices.Clone(p.Notes), common); len(own) > 0 {
			t.Notes = append(t.Notes, "*"+strings.ToUpper(p.placement[:1])+p.placement[1:]+":* "+strings.Join(own, " "))
		}
	}
	return t
}

// compact merges placements, and takes out the notes that several tables have word for word.
// Each of those comes back once, with the tables that it is about unless that is all.
func compact(all []Table) (tables []Table, shared []string) {
	for _, group := range questions(all) {
		tables = append(tables, merge(group))
	}
	for i := range tables {
		for _, note := range slices.Clone(tables[i].Notes) {
			var having []int
			for j, t := range tables {
				if slices.Contains(t.Notes, note) {
					having = append(having, j)
				}
			}
			// Only a run of neighbours can be named in fewer words than the note has.
			count := len(having)
			if count < 2 || having[count-1]-i != count-1 {
				continue
			}
			for _, j := range having {
				tables[j].Notes = slices.DeleteFunc(tables[j].Notes, func(other string) bool { return other == note })
			}
			switch count {
			case len(tables):
				shared = append(shared, note)
			case 2:
				tables[i].Notes = append(tables[i].Notes, "*Here and in the next table:* "+note)
			default:
				tables[i].Notes = append(tables[i].Notes, "*Here and in the next "+Number(count-1).Format(0)+" tables:* "+note)
			}
		}
	}
	return tables, shared
}
