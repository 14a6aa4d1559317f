package http_test

import "testing"

// TestOnOneSystem shares a system among the tests that need no setting and end no process.
func TestOnOneSystem(t *testing.T) {
	t.Parallel()
	tw := twins{up(t, ""), alone(t)}
	for _, part := range []struct {
		name string
		test func(*testing.T, twins)
	}{
		{"bad requests", testBadRequestsAreRefusedWithAReasonAndAClose},
		{"a kept request", testGoroutineThatKeepsARequestSeesNoOther},
		{"framing and cookies", testHandlerSetsTransferEncodingAndCookies},
		{"continue", testContinueIsSentWhenTheHandlerReads},
		{"hijack", testHijackGetsTheSocketAndWhatWasReadAhead},
		{"deadlines", testDeadlinesOfTheResponseController},
		{"flushed events", testEachFlushedEventArrivesBeforeTheNextIsWritten},
		{"half-close", testHalfClosedClientGetsItsReply},
		{"WebSockets", testWebSocketEchoesAsUnderNetHTTP},
		{"requests", testHandlersSeeTheSameRequest},
		{"httpbin", testHTTPBinAnswersAsUnderNetHTTP},
		{"random handlers", testRandomHandlersAnswerAsUnderNetHTTP},
	} {
		t.Run(part.name, func(t *testing.T) { part.test(t, tw.in(t)) })
	}
}
