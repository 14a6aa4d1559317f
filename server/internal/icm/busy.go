package icm

// QuestionBusy asks whether closing every connection would cut a request, a reply or a call.
const QuestionBusy = "busy"

func (m *icm) busy(struct{}) (bool, error) {
	return len(collect(m, func(l *loop) (busy []int) {
		each(l, func(c *conn) {
			if c.exchange != nil || c.in.Len() > 0 || c.out.Len() > 0 {
				busy = append(busy, c.fd)
			}
		})
		each(l, func(c *callConn) {
			if c.open > 0 || c.out.Len() > 0 {
				busy = append(busy, c.fd)
			}
		})
		return busy
	})) > 0, nil
}
